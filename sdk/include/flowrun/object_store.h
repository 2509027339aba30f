/* How the host reaches files behind a URL. It loads the plugin "s3_storage" for s3://, and "http_storage" for http://,
 * https:// and hf://. Readers do not use this: they call flowrun_storage, which adds retries and a cache. */
#ifndef FLOWRUN_OBJECT_STORE_H
#define FLOWRUN_OBJECT_STORE_H

#include <flowrun/abi.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Any thread may call, several at once. A URL has no final slash. All but `upload` make one try: they give
 * FLOWRUN_UNAVAILABLE for what may pass, and any other failure for what will not. A message must hold no secret. */
#define FLOWRUN_OBJECT_STORE "object_store"
typedef struct flowrun_object_store {
  size_t size;
  /* An Object of <flowrun/object_store.hpp>, or a null value if there is none. */
  flowrun_status (*status)(void* instance, const char* url, flowrun_receiver object);
  /* An ObjectPage. `page` is empty, or the `next` of the one before. */
  flowrun_status (*list)(void* instance, const char* url, const char* page, flowrun_receiver objects);
  /* It fails if the object no longer has that version. */
  flowrun_status (*read)(void* instance, const char* url, const char* version, uint64_t offset, void* data,
                         size_t length);
  /* As in flowrun_storage. `upload` calls its `back_off`, so that a large file need not begin again. */
  flowrun_status (*upload)(void* instance, const char* file, const char* url);
  flowrun_status (*remove)(void* instance, const char* url);
} flowrun_object_store;

#ifdef __cplusplus
}
#endif

#endif
