/* An optional ability of an accelerator: decoding only a region of each JPEG file. C++ authors use
 * <flowrun/accelerator.hpp>. The rules of abi.h hold here too. A `port` is one of flowrun_accelerator's. */
#ifndef FLOWRUN_JPEG_REGIONS_H
#define FLOWRUN_JPEG_REGIONS_H

#include <flowrun/abi.h>

/* Both functions get one region for each file, in pixels of its whole image, whose size the file's `width` and `height`
 * give. A port serves one such call at a time. */
#define FLOWRUN_JPEG_REGIONS "jpeg_regions"
typedef struct flowrun_jpeg_regions {
  size_t size;
  /* Replaces each region by the one that the device must decode to get it right, which may be the whole image. The
   * files have no `pixels` and no `stride` yet. */
  flowrun_status (*widen)(void* port, const flowrun_jpeg* files, flowrun_rect* regions, size_t count);
  /* As flowrun_accelerator's, for regions that `widen` has given. A file's `pixels` is room for its region alone:
   * `stride` bytes for each row of that. The device may write to all of it, even for a file that it does not take. */
  flowrun_status (*decode)(void* port, flowrun_jpeg* files, const flowrun_rect* regions, size_t count);
} flowrun_jpeg_regions;

#endif
