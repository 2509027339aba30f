/* The C interface between flowrun and its plugins. C++ authors use <flowrun/stage.hpp>, which wraps it.
 *
 * A plugin is a shared library that exports flowrun_plugin_entry and nothing else. The rules:
 *  - A struct that starts with `size` only ever grows at its end. Whoever fills it in sets `size` to its sizeof, and
 *    whoever reads it touches nothing past that. The other structs never change.
 *  - No exception and no allocation crosses. Pointers are borrowed for the length of the call unless stated.
 *  - Text is UTF-8 and ends with a NUL.
 *  - A function that does not return FLOWRUN_OK says why: `return host->fail(FLOWRUN_FAILED, "...")`.
 *  - Images are 8-bit RGB, [height, width, 3]. Pixel (i, j) covers the square from (i, j) to (i + 1, j + 1).
 *
 * docs/contracts.md lists the keys of the tables that are passed as flowrun_value. */
#ifndef FLOWRUN_ABI_H
#define FLOWRUN_ABI_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Goes up whenever this file gains something. A host loads plugins of its own version and of every older one. */
#define FLOWRUN_ABI_VERSION 2

#define FLOWRUN_EXPORT __attribute__((visibility("default")))

typedef int32_t flowrun_status;
enum {
  FLOWRUN_OK = 0,
  FLOWRUN_FAILED = 1,     /* the run stops, with exit status 1 */
  FLOWRUN_REFUSED = 2,    /* bad parameters or data: the run stops, with exit status 2 */
  FLOWRUN_UNREADABLE = 3, /* this sample is skipped, named and counted against `max_skipped` */
  FLOWRUN_DROPPED = 4,    /* this sample is filtered out on purpose, and counted */
  FLOWRUN_UNAVAILABLE = 5 /* the storage has failed: the run saves and stops, with exit status 1 */
};

/* ---- Values: schemas, parameters, stream descriptions and reports ------------------------------------------------ */

enum { FLOWRUN_NULL, FLOWRUN_BOOLEAN, FLOWRUN_INTEGER, FLOWRUN_REAL, FLOWRUN_TEXT, FLOWRUN_LIST, FLOWRUN_TABLE };

typedef struct flowrun_value {
  int32_t type;
  const char* key; /* for an item of a table */
  int64_t integer; /* for a boolean too */
  double real;
  const char* text;
  const struct flowrun_value* items;
  size_t count; /* of items */
} flowrun_value;

/* How a function returns a value: it calls `put` at most once, and the receiver copies. */
typedef struct flowrun_receiver {
  void* self;
  void (*put)(void* self, const flowrun_value* value);
} flowrun_receiver;

/* ---- Samples ----------------------------------------------------------------------------------------------------- */

/* A key, named tensors (its fields) and named values (its attributes). Batches, reports and snapshots are samples
 * too. One thread uses a sample at a time, except that several may open fields that are neither deferred nor shared. */
typedef struct flowrun_sample flowrun_sample;

/* One use of a plugin in a graph. It outlives the plugin's instance. */
typedef struct flowrun_node flowrun_node;

enum { FLOWRUN_INT = 0, FLOWRUN_UINT = 1, FLOWRUN_FLOAT = 2, FLOWRUN_BFLOAT = 4, FLOWRUN_BOOL = 6 };
enum { FLOWRUN_DEVICE_CPU = 1, FLOWRUN_DEVICE_CUDA = 2 };

typedef struct flowrun_dtype {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
} flowrun_dtype;

/* Has the layout and the codes of DLPack's DLTensor, so a pointer to one may be cast to the other. */
typedef struct flowrun_tensor {
  void* data;
  int32_t device_type;
  int32_t device_id;
  int32_t ndim;
  flowrun_dtype dtype;
  const int64_t* shape;
  const int64_t* strides; /* NULL: row-major and dense, as all fields are */
  uint64_t byte_offset;
} flowrun_tensor;

/* What a field is. This decides how geometry moves it and how a batch pads it. */
enum {
  FLOWRUN_MEANING_DATA,      /* anything else; passes through */
  FLOWRUN_MEANING_ENCODED,   /* uint8 [bytes]: the contents of an image file */
  FLOWRUN_MEANING_IMAGE,     /* uint8 [H, W, 3]; in a batch, float32 [B, 3, H, W] unless the batcher says */
  FLOWRUN_MEANING_BOXES,     /* float32 [N, 4]: x0, y0, x1, y1 in pixels */
  FLOWRUN_MEANING_LABELS,    /* int64 [N], one per box, or [] for the whole sample: indexes into the classes */
  FLOWRUN_MEANING_ATTRIBUTE, /* [N, ...]: one row per box, such as `difficult` */
  FLOWRUN_MEANING_POINTS,    /* float32 [N, 2]: x, y in pixels */
  FLOWRUN_MEANING_MASK,      /* [H, W] or [N, H, W] of any type: never interpolated; 0 where an image gets its fill */
  FLOWRUN_MEANING_TOKENS,    /* int64 [N] */
  FLOWRUN_MEANING_TEXT,      /* uint8 [bytes]: UTF-8 without a NUL, which is what a batch pads it with */
  /* The rest is since version 2. */
  FLOWRUN_MEANING_KEYPOINTS, /* float32 [N, K, 3], a row per box: x, y, and 0 (absent), 1 (hidden) or 2 (visible) */
  FLOWRUN_MEANING_CLASS_MAP, /* int16 [H, W]: each pixel's index into the classes, or -1 to ignore it, as in padding */
  FLOWRUN_MEANING_RASTER     /* [C, H, W] of uint8, uint16, int16 or float32: interpolated, and padded with 0 */
};

/* Valid until the sample is next changed. The caller sets `size`. */
typedef struct flowrun_field {
  size_t size;
  const char* name;
  int32_t meaning;
  flowrun_tensor tensor;
} flowrun_field;

/* ---- Deferred images --------------------------------------------------------------------------------------------- */

typedef struct flowrun_rect {
  int32_t x, y, width, height;
} flowrun_rect;

typedef struct flowrun_decode_request {
  size_t size;
  int32_t shrink;      /* 1, 2, 4 or 8. Pixel i of the shrunk image stands for pixels i * shrink and up. */
  flowrun_rect window; /* in pixels of the shrunk image, whose sides are rounded up */
  void* scratch;
  uint8_t* (*allocate)(void* scratch, size_t bytes); /* call it once at most; NULL when memory is out */
  /* The answer: the window's first pixel, in that memory or in the source's own, and the bytes from row to row. */
  const uint8_t* pixels;
  ptrdiff_t stride;
} flowrun_decode_request;

/* Makes pixels on demand. Any thread may decode, several at once. */
typedef struct flowrun_pixel_source {
  size_t size;
  void* self;
  int32_t width, height;
  int32_t max_shrink;
  flowrun_status (*decode)(void* self, flowrun_decode_request* request);
  void (*release)(void* self);
  /* NULL, or a baseline JPEG file that holds these pixels, for a device to decode. It lasts as long as the source. */
  const uint8_t* jpeg;
  size_t jpeg_length;
} flowrun_pixel_source;

/* The first two widen as an image shrinks, as Pillow's do. The cubic is Catmull and Rom's. */
enum { FLOWRUN_FILTER_BILINEAR, FLOWRUN_FILTER_BICUBIC, FLOWRUN_FILTER_NEAREST };

typedef struct flowrun_warp {
  size_t size;
  double map[6];         /* old to new: x' = map[0] x + map[1] y + map[2], y' = map[3] x + map[4] y + map[5] */
  int32_t width, height; /* of the new image */
  const float* fill;     /* RGB for what the old image does not cover; NULL for the normalising mean */
  const char* only;      /* one field to move; NULL for all that have geometry */
  int32_t filter;        /* since version 2 */
} flowrun_warp;

typedef struct flowrun_paste {
  size_t size;
  int32_t x, y;  /* where the other sample's top left corner goes; it may lie outside */
  float opacity; /* from 0 to 1 */
  /* One image to paste. If NULL, all images and masks are, and the other's boxes and points are appended, with their
   * labels and attributes. */
  const char* only;
} flowrun_paste;

/* Each works in levels of 255, and clamps its result to 0..255. */
enum {
  FLOWRUN_COLOR_MATRIX,     /* values: 3 rows of (r, g, b, offset) */
  FLOWRUN_COLOR_SATURATION, /* values[0] multiplies the S of HSV */
  FLOWRUN_COLOR_HUE,        /* values[0] degrees are added to the H of HSV */
  FLOWRUN_COLOR_VALUE,      /* values[0] multiplies the V of HSV */
  /* These look at more than one pixel, and are defined as in Pillow. Each costs one more pass over the image. */
  FLOWRUN_COLOR_CONTRAST,     /* values[0] multiplies the distance from the image's mean grey */
  FLOWRUN_COLOR_AUTOCONTRAST, /* stretches each channel to 0..255 */
  FLOWRUN_COLOR_EQUALIZE,     /* flattens each channel's histogram */
  FLOWRUN_COLOR_SHARPEN       /* values[0] multiplies the distance from the smoothed image */
};

typedef struct flowrun_color_op {
  int32_t kind;
  float values[12];
} flowrun_color_op;

/* For an accelerator's `render`, which the host does not call. */
typedef struct flowrun_image_job {
  const uint8_t* pixels; /* the window, RGB; NULL if the image is all fill */
  const flowrun_color_op* colors;
  int32_t color_count;
  int32_t width, height, stride; /* of the window */
  float map[6];                  /* from the output to the window, laid out as in flowrun_warp */
  float visible[4];              /* x0, y0, x1, y1 in the window */
  int32_t has_fill;              /* 0 if all of the output lies inside `visible` */
  float fill[3], mean[3], deviation[3];
} flowrun_image_job;

/* ---- Storage ----------------------------------------------------------------------------------------------------- */

/* A link counts as what it leads to. A listing gives FLOWRUN_PATH_UNKNOWN where only `status` can tell. */
enum { FLOWRUN_PATH_MISSING, FLOWRUN_PATH_FILE, FLOWRUN_PATH_FOLDER, FLOWRUN_PATH_SPECIAL, FLOWRUN_PATH_UNKNOWN };

/* The caller sets `size`. */
typedef struct flowrun_path_status {
  size_t size;
  int32_t kind;
  uint64_t length;    /* in bytes */
  uint64_t version;   /* changes with the file, unless that changes twice within one tick of the storage's clock */
  int64_t changed_at; /* in seconds since 1970 */
} flowrun_path_status;

typedef struct flowrun_file flowrun_file;

/* How readers reach files, from any thread. A call that meets an error of the storage tries again for as long as
 * `run.storage_timeout` says, and then gives FLOWRUN_UNAVAILABLE. Pass that status on: it never means that a sample is
 * faulty. FLOWRUN_UNREADABLE does: the file is a folder, is too short, or does not exist.
 *
 * A path may be a URL that starts with s3://, http://, https:// or hf://. A remote file is read as it was when it was
 * first seen. If it has changed since, the read gives FLOWRUN_UNAVAILABLE at once.
 *
 * A missing local file is waited for if a folder above it has vanished. Within a reader's `read` it is always waited
 * for, unless `status` has found it missing before. */
typedef struct flowrun_storage {
  size_t size;
  flowrun_status (*status)(const char* path, flowrun_path_status* status);
  /* Visits the entries in no particular order, and ends at a visit that fails. */
  flowrun_status (*list)(const char* folder, void* self,
                         flowrun_status (*visit)(void* self, const char* name, int32_t kind));
  flowrun_status (*open)(const char* path, flowrun_file** file, uint64_t* length);
  flowrun_status (*read)(flowrun_file* file, uint64_t offset, void* data, size_t length); /* several may at once */
  void (*close)(flowrun_file* file);
  /* For a call of the plugin's own, which has failed `tries` times in `seconds`, last with that errno. It pauses before
   * the next try, or gives FLOWRUN_UNAVAILABLE with `message` if there should be none. */
  flowrun_status (*back_off)(const char* path, int32_t error, const char* message, int32_t tries, double seconds);
  /* How many threads may each have a file open, within the process's limit on descriptors. */
  int32_t (*concurrency)(void);
  /* For s3:// alone. An object appears whole or not at all. Removing one that does not exist is no error. */
  flowrun_status (*upload)(const char* file, const char* url);
  flowrun_status (*remove)(const char* url);
} flowrun_storage;

/* ---- What the host offers. Any thread may call these. ------------------------------------------------------------ */

/* Reporting an unacceptable finding fails with FLOWRUN_REFUSED, except under `flowrun check`, which lists all faults:
 * there the stage goes on without the sample or the box. */
enum { FLOWRUN_NOTED, FLOWRUN_REPAIRED, FLOWRUN_SKIPPED, FLOWRUN_UNACCEPTABLE };

/* Something wrong with the user's data. Equal findings count once, however many epochs report them. */
typedef struct flowrun_finding {
  size_t size;
  const char* kind; /* such as "box_without_area" */
  int32_t action;
  const char* file;
  int64_t line; /* 0 if there is none */
  const char* message;
  int64_t more; /* further cases that it stands for, where there are too many to name */
} flowrun_finding;

struct flowrun_processes;

typedef struct flowrun_host {
  size_t size;
  uint32_t abi_version;

  flowrun_status (*fail)(flowrun_status status, const char* message); /* returns `status` */
  const char* (*last_error)(void);                                    /* of this thread, until it next fails */

  flowrun_status (*report)(flowrun_node* node, const flowrun_finding* finding);
  /* The plugin behind a parameter of type "plugin": the table of the ability that was asked for, and its instance.
   * It is set up before the node is, and destroyed after it. */
  flowrun_status (*child)(flowrun_node* node, const char* parameter, const void** ability, void** instance);

  flowrun_status (*create_sample)(flowrun_sample** sample);
  void (*destroy_sample)(flowrun_sample* sample);
  const char* (*key)(const flowrun_sample* sample);
  const char* (*file)(const flowrun_sample* sample);
  flowrun_status (*identify)(flowrun_sample* sample, const char* key, const char* file);
  flowrun_status (*attributes)(const flowrun_sample* sample, flowrun_receiver table);
  flowrun_status (*set_attribute)(flowrun_sample* sample, const char* name, const flowrun_value* value);

  size_t (*field_count)(const flowrun_sample* sample);
  /* Name, meaning, type and shape, at no cost. `data` is NULL. */
  flowrun_status (*describe_field)(const flowrun_sample* sample, size_t index, flowrun_field* field);
  /* With the data, which renders a deferred image or mask. Write to it only if `writable` was set. */
  flowrun_status (*open_field)(flowrun_sample* sample, const char* name, int32_t writable, flowrun_field* field);
  /* Takes name, meaning, type and shape from `field` and sets its `data`, which is not cleared. Replaces a namesake. */
  flowrun_status (*add_field)(flowrun_sample* sample, flowrun_field* field);
  flowrun_status (*remove_field)(flowrun_sample* sample, const char* name);
  flowrun_status (*rename_field)(flowrun_sample* sample, const char* name, const char* new_name);

  /* Makes `name` a deferred image. The field `encoded`, unless NULL, leaves the sample, and its data stays where it is
   * for as long as the source lives. The host calls `release`, even if this fails. */
  flowrun_status (*attach_source)(flowrun_sample* sample, const char* name, const flowrun_pixel_source* source,
                                  const char* encoded);
  flowrun_status (*image_size)(const flowrun_sample* sample, int32_t* width, int32_t* height);
  /* Moves all that has geometry. Boxes are clipped, and those with no area left go, with their labels. A keypoint that
   * leaves the image becomes absent. A mirror swaps keypoints as the sample's attribute `keypoint_mirror` says, and is
   * refused without one. */
  flowrun_status (*warp)(flowrun_sample* sample, const flowrun_warp* warp);
  flowrun_status (*recolor)(flowrun_sample* sample, const flowrun_color_op* op);
  /* Says how levels become floats when the images are rendered into a batch: (level - mean) / deviation, as RGB. */
  flowrun_status (*normalize)(flowrun_sample* sample, const float* mean, const float* deviation);
  /* Keeps the boxes whose flag is not 0, with their labels and attributes. */
  flowrun_status (*keep_boxes)(flowrun_sample* sample, const uint8_t* flags, size_t count);
  /* Renders an image, normalised, into float32 [3, height, width]. */
  flowrun_status (*render)(flowrun_sample* sample, const char* name, const flowrun_tensor* target);

  /* How a transport reaches the other processes of the run. The table is NULL if there are none. */
  void (*processes)(flowrun_node* node, const struct flowrun_processes** table, void** instance);

  /* For a batcher: images that the host makes where they are needed, on the CPU or on the replica's device. The field
   * is float32 [slots, 3, height, width], and has lost the slots of skipped samples by the time of `finish`. Several
   * threads may each place the image `name` of a sample at once, if none of them opens the field. */
  flowrun_status (*add_images)(flowrun_sample* batch, const char* name, int64_t slots, int32_t width, int32_t height);
  flowrun_status (*place_image)(flowrun_sample* batch, const char* name, int64_t slot, flowrun_sample* sample);
  /* A field of a batch in the memory of its replica's device, complete and not to be written to. `open_field` gives the
   * same in main memory. */
  flowrun_status (*open_on_device)(flowrun_sample* batch, const char* name, flowrun_field* field);

  /* One lock for the process. Allocating on a device may wait for all devices and keep others from starting kernels, so
   * it must not fall between the starts of kernels that wait for each other. Whoever does either holds this. */
  void (*lock_devices)(void);
  void (*unlock_devices)(void);

  /* The RGB that a warp without a fill would give this sample here: the mean that it will be normalised by. */
  void (*default_fill)(const flowrun_sample* sample, float* rgb);

  /* For a trainer's `save`, if the snapshot has the attribute `may_lend`: as `add_field`, but the data stays the
   * caller's. The host is done with it before that replica trains again, so training waits for the disk. */
  flowrun_status (*lend_field)(flowrun_sample* snapshot, const flowrun_field* field);

  /* The rest is since version 2. */
  const flowrun_storage* storage;

  /* A sample with the same fields, which shares their data and plans. The caller destroys it. */
  flowrun_status (*copy_sample)(const flowrun_sample* sample, flowrun_sample** copy);
  /* These three edit the plans of the images, as `warp` does. `tables` has 256 new levels for each of R, G and B. */
  flowrun_status (*map_levels)(flowrun_sample* sample, const uint8_t* tables);
  flowrun_status (*cover)(flowrun_sample* sample, const flowrun_rect* area, const float* rgb);
  flowrun_status (*paste)(flowrun_sample* sample, const flowrun_sample* other, const flowrun_paste* paste);
  /* For a cache: the image `name`, and all copies of it, are decoded whole, once for each scale that is needed. No
   * pixel changes by that. `grant` is asked for all memory that this takes, from any thread, and returns 0 to deny it.
   * It is first asked for what the image holds now, and `kept` gets that answer. */
  flowrun_status (*keep_decoded)(flowrun_sample* sample, const char* name, void* self,
                                 int32_t (*grant)(void* self, size_t bytes), int32_t* kept);
  /* As `add_images`, of float32, float16, bfloat16 or uint8, and [slots, height, width, 3] if `channels_last`. */
  flowrun_status (*add_images_as)(flowrun_sample* batch, const char* name, int64_t slots, int32_t width, int32_t height,
                                  flowrun_dtype dtype, int32_t channels_last);
  /* For a transform: a random key that all samples of a batch share at this node, on all replicas. */
  uint64_t (*batch_key)(const flowrun_sample* sample);
  /* For what only saves time. It takes bytes, for good, from a quarter of the memory that no stage has reserved, and
   * returns 0 if that has too few left. */
  int32_t (*claim_memory)(flowrun_node* node, size_t bytes);
} flowrun_host;

/* ---- Abilities: what a plugin can do, asked for by id ------------------------------------------------------------ */

/* Shuffling, merging, slicing and resuming are the host's. `read` is called from any thread, several at once. */
#define FLOWRUN_READER "reader"
typedef struct flowrun_reader {
  size_t size;
  flowrun_status (*count)(void* instance, int64_t* count);
  flowrun_status (*read)(void* instance, int64_t index, flowrun_sample* sample);
} flowrun_reader;

/* For a reader that knows a sample's labels without reading it, which spares `balance` a pass over the data. The answer
 * is a list of numbers, as `read` would give them, and empty for a sample that cannot be read. */
#define FLOWRUN_LABELLED "labelled"
typedef struct flowrun_labelled {
  size_t size;
  flowrun_status (*labels)(void* instance, int64_t index, flowrun_receiver labels);
} flowrun_labelled;

/* For a reader of sequences, which can then be batched by length. It gives those of `count` samples from `first` on,
 * each 1 or more. The host keeps no table of them and asks again and again, from any thread, so it must be quick. */
#define FLOWRUN_MEASURED "measured"
typedef struct flowrun_measured {
  size_t size;
  flowrun_status (*lengths)(void* instance, int64_t first, int64_t count, int32_t* lengths);
} flowrun_measured;

/* For a reader whose samples lie in blocks that are best read whole, as those of a Parquet file do. `ends` lists the
 * index after each block's last sample, or nothing. If the stream has `blocks_at_once`, a shuffle orders the blocks,
 * and mixes the samples of that many.
 *
 * The other two only save time, so `read` must work without them. Any thread may call them. `hold` says that a block
 * will be read soon, with a `change` of 1, and later that it has been, with -1. It must not wait. `fetch` follows the
 * first, on a thread that may wait for the storage. Its failure is ignored. */
#define FLOWRUN_BLOCKS "blocks"
typedef struct flowrun_blocks {
  size_t size;
  flowrun_status (*ends)(void* instance, flowrun_receiver ends);
  flowrun_status (*hold)(void* instance, int64_t block, int32_t change);
  flowrun_status (*fetch)(void* instance, int64_t block);
} flowrun_blocks;

/* For a reader whose name ends in _reader: `flowrun init` asks it, without an instance, what it makes of a folder. The
 * answer is a null value if that holds none of its data. If it does, and something is in doubt, the call is refused. */
#define FLOWRUN_RECOGNIZER "recognizer"
typedef struct flowrun_recognizer {
  size_t size;
  flowrun_status (*recognize)(const flowrun_value* request, flowrun_receiver proposal);
} flowrun_recognizer;

/* Called from any thread, several at once. All randomness must come from flowrun_random(random_key, 0, 1, 2...). */
#define FLOWRUN_TRANSFORM "transform"
typedef struct flowrun_transform {
  size_t size;
  flowrun_status (*apply)(void* instance, flowrun_sample* sample, uint64_t random_key);
} flowrun_transform;

/* A transform of two neighbours in a batch: its samples 0 and 1, 2 and 3, and so on, which no slice ever parts.
 * `second` is NULL for a sample whose neighbour was skipped, or that has none. A failure befalls both. */
#define FLOWRUN_PAIR_TRANSFORM "pair_transform"
typedef struct flowrun_pair_transform {
  size_t size;
  flowrun_status (*apply)(void* instance, flowrun_sample* first, flowrun_sample* second, uint64_t random_key);
} flowrun_pair_transform;

/* For a transform that builds a sample from several, as a mosaic does. Before a sample is read, `count` says how many
 * partners it needs, up to 64. The host draws them from the whole epoch, and takes them through the nodes before this
 * one. It then calls this `apply` in place of the transform's, with the same key, and with those that have not been
 * skipped or dropped. The stage may change them. Any thread may call both. */
#define FLOWRUN_PARTNERS "partners"
typedef struct flowrun_partners {
  size_t size;
  flowrun_status (*count)(void* instance, uint64_t random_key, int32_t* count);
  flowrun_status (*apply)(void* instance, flowrun_sample* sample, flowrun_sample* const* partners, int32_t count,
                          uint64_t random_key);
} flowrun_partners;

/* Builds one replica's slice of a batch. `begin` gets whichever sample arrives first; `place` is then called for
 * each, from several threads at once; `finish` gets them all, with NULL where one was skipped. None of the three is
 * called for a slice that no sample reaches. */
#define FLOWRUN_BATCHER "batcher"
typedef struct flowrun_batcher {
  size_t size;
  flowrun_status (*batch_size)(void* instance, int64_t* size); /* over all replicas */
  flowrun_status (*begin)(void* instance, flowrun_sample* batch, int64_t slots, flowrun_sample* example);
  flowrun_status (*place)(void* instance, flowrun_sample* batch, int64_t slot, flowrun_sample* sample);
  flowrun_status (*finish)(void* instance, flowrun_sample* batch, flowrun_sample* const* samples, int64_t slots);
} flowrun_batcher;

/* Changes a finished batch, in main memory. It gets one replica's slice, and all slices of a batch get the same key. It
 * is called from any thread, several at once, and never for a slice without samples. Any failure stops the run. */
#define FLOWRUN_BATCH_TRANSFORM "batch_transform"
typedef struct flowrun_batch_transform {
  size_t size;
  flowrun_status (*apply)(void* instance, flowrun_sample* batch, uint64_t random_key);
} flowrun_batch_transform;

/* For a stage with something to remember across a restart. `save` is called between steps, after the observers'
 * `review`, and perhaps while other calls to the stage are under way; its answer must fit JSON. `load` is called after
 * `setup` and `open`, in every process, if the checkpoint has such an answer. */
#define FLOWRUN_STATE "state"
typedef struct flowrun_state {
  size_t size;
  flowrun_status (*save)(void* instance, flowrun_receiver state);
  flowrun_status (*load)(void* instance, const flowrun_value* state);
} flowrun_state;

/* Every replica makes the same calls in the same order, from its own thread, and gets the same bits back. `rank` counts
 * over all processes. Sums take int64, double, float and bfloat16.
 *
 * For a tensor on a device no call waits: the exchange comes after what is on the device's default stream, and before
 * what is put there after `sum`, `broadcast` or `finish_sums`. All calls with such tensors share one order. If the
 * device has got past an exchange and `finish_sums` then succeeds, the result is sound. */
#define FLOWRUN_COLLECTIVE "collective"
typedef struct flowrun_collective {
  size_t size;
  flowrun_status (*sum)(void* instance, int32_t rank, const flowrun_tensor* tensor);
  flowrun_status (*broadcast)(void* instance, int32_t rank, const flowrun_tensor* tensor); /* from rank 0 */
  /* From any thread. The calls that are waiting, and all later ones, fail, and started sums let go of their data. */
  void (*abort)(void* instance);
  /* A sum in the background, whose data the caller leaves alone until `finish_sums` or `abort` has returned. Started
   * sums have an order of their own, apart from that of the calls above. */
  flowrun_status (*start_sum)(void* instance, int32_t rank, const flowrun_tensor* tensor);
  flowrun_status (*finish_sums)(void* instance, int32_t rank);
  /* May be NULL. Before any exchange: how long one may take. */
  void (*set_timeout)(void* instance, double seconds);
} flowrun_collective;

typedef struct flowrun_bytes {
  void* data;
  size_t length;
} flowrun_bytes;

/* Trades on the second lane are bulky, and give way to those on the first. */
enum { FLOWRUN_LANE_URGENT, FLOWRUN_LANE_BACKGROUND };

/* Joins the processes that a launcher has started. The host asks the plugin "mpi" or "tcp" for it. Any thread may
 * call. */
#define FLOWRUN_PROCESSES "processes"
typedef struct flowrun_processes {
  size_t size;
  flowrun_status (*place)(void* instance, int32_t* rank, int32_t* count);
  /* Sends some bytes to each other process, and gets as many from each as that one sends. Both arrays go by rank. All
   * processes make the same trades in the same order, one at a time on each lane. */
  flowrun_status (*trade)(void* instance, int32_t lane, const flowrun_bytes* sends, const flowrun_bytes* receives);
  /* A trade fails once a process has sent nothing for that long. */
  void (*set_timeout)(void* instance, double seconds);
  /* Trades fail from now on: here, and in the other processes with this status and reason. */
  void (*abort)(void* instance, flowrun_status status, const char* reason);
  /* The host's last call. It waits for the first process, and replaces `exit_status` by that one's. */
  flowrun_status (*leave)(void* instance, int32_t* exit_status);
} flowrun_processes;

/* One file for `decode`, which says whether it has taken it. */
typedef struct flowrun_jpeg {
  const uint8_t* data;
  size_t length;
  uint8_t* pixels; /* on the device: room for the whole image as RGB */
  int32_t width, height, stride;
  int32_t taken;
} flowrun_jpeg;

/* A kind of device. `--devices cuda` loads the plugin "cuda". Any thread may call, but a port decodes for one at a
 * time.
 *
 * A port is a queue of work on one device, apart from its default stream. `copy`, `decode` and `paint` add to it, and
 * the memory that they are given stays theirs until `wait` has returned. */
#define FLOWRUN_ACCELERATOR "accelerator"
typedef struct flowrun_accelerator {
  size_t size;
  /* Fails, saying why, if there is none. It lists those that cannot be used too, as `unusable`. */
  flowrun_status (*list)(void* instance, flowrun_receiver devices);
  flowrun_status (*open)(void* instance, int32_t device, void** port);
  void (*close)(void* port);
  /* Memory of the device or, if `pinned`, main memory that it copies from at full speed. */
  flowrun_status (*allocate)(void* port, int32_t pinned, size_t bytes, void** memory);
  void (*release)(void* port, int32_t pinned, void* memory);
  flowrun_status (*copy)(void* port, void* to, const void* from, size_t bytes); /* in either direction */
  flowrun_status (*decode)(void* port, flowrun_jpeg* files, size_t count);
  /* Not called, and may be NULL. A device makes images through `paint`, of <flowrun/canvases.h>. */
  flowrun_status (*render)(void* port, const flowrun_image_job* jobs, const flowrun_tensor* target);
  flowrun_status (*wait)(void* port);
  /* Named stretches of the calling thread's time, for the device's profiler. They nest. */
  void (*begin_range)(const char* name);
  void (*end_range)(void);
} flowrun_accelerator;

typedef struct flowrun_replica {
  size_t size;
  int32_t rank, count;
  int32_t threads;
  const char* device;                   /* "cpu", or as in "cuda:1" */
  const flowrun_collective* collective; /* NULL for a lone replica; both outlive the replica */
  void* collective_instance;
  const flowrun_value* exchange; /* the settings that the collective's node has put into its stream, or a null value */
} flowrun_replica;

/* All calls for one replica come from one thread of its own. A slice without samples has no fields; `train` is called
 * for it all the same, `evaluate` is not. If all the slices that share their gradients are empty, they have the
 * attribute `no_update`. Replicas must not exchange anything in `evaluate` or `save`. A batch is reused once its result
 * has been given, so the device must be done with it by then. */
#define FLOWRUN_TRAINER "trainer"
typedef struct flowrun_trainer {
  size_t size;
  flowrun_status (*open)(void* instance, const flowrun_replica* setup, void** replica);
  void (*close)(void* replica);
  flowrun_status (*train)(void* replica, flowrun_sample* batch, int64_t step, flowrun_receiver result); /* from 1 */
  flowrun_status (*evaluate)(void* replica, flowrun_sample* batch); /* adds predictions and loss to the batch */
  flowrun_status (*save)(void* replica, flowrun_sample* snapshot);
  flowrun_status (*load)(void* replica, flowrun_sample* snapshot);
  /* May be NULL. All replicas call it before they evaluate and before they end, to make their models equal. */
  flowrun_status (*settle)(void* replica);
  /* May be NULL. A `train` that leaves its step to the device answers {pending = true}, in all replicas alike. This
   * then gives the result, oldest first. All replicas call it, at the latest after the next `train`, and before
   * `settle`. */
  flowrun_status (*collect)(void* replica, flowrun_receiver result);
} flowrun_trainer;

/* One call at a time. `add` gets the evaluated slices of one pass in order; `finish` ends that pass, unless the run
 * stops first. */
#define FLOWRUN_EVALUATOR "evaluator"
typedef struct flowrun_evaluator {
  size_t size;
  flowrun_status (*due)(void* instance, const flowrun_value* progress, int32_t* due);
  flowrun_status (*add)(void* instance, flowrun_sample* batch);
  flowrun_status (*finish)(void* instance, flowrun_receiver metrics);
} flowrun_evaluator;

/* `open` comes first. `review` runs between steps and holds training up: it may add attributes to the report and ask
 * for a snapshot. `observe` gets each report in order, with a snapshot or NULL, on a thread of its own, so it may run
 * while a later report is reviewed. It must change neither. */
#define FLOWRUN_OBSERVER "observer"
typedef struct flowrun_observer {
  size_t size;
  flowrun_status (*open)(void* instance, const char* run_folder);
  flowrun_status (*review)(void* instance, flowrun_sample* report, int32_t* wants_snapshot);
  flowrun_status (*observe)(void* instance, flowrun_sample* report, flowrun_sample* snapshot);
} flowrun_observer;

/* For an observer that keeps snapshots. `restore` is called once, after `open`. `fetch` is called without `setup` and
 * `open`, perhaps while the run goes on, and changes no file. `which` is "best", "last" or a step. */
#define FLOWRUN_STORE "store"
typedef struct flowrun_store {
  size_t size;
  flowrun_status (*restore)(void* instance, flowrun_sample* snapshot, int32_t* found);
  flowrun_status (*fetch)(void* instance, const char* run_folder, const char* which, flowrun_sample* snapshot);
} flowrun_store;

/* Writes the generated data set `demo:NAME` into an empty folder. The plugin is called demo_NAME. */
#define FLOWRUN_GENERATOR "generator"
typedef struct flowrun_generator {
  size_t size;
  flowrun_status (*generate)(void* instance, const char* folder);
} flowrun_generator;

/* Draws the samples of some batches into a picture file. */
#define FLOWRUN_PAINTER "painter"
typedef struct flowrun_painter {
  size_t size;
  flowrun_status (*paint)(void* instance, flowrun_sample* const* batches, int64_t count, const char* file);
} flowrun_painter;

/* Puts a model's outputs into a user's terms, for `flowrun predict`. It gets an evaluated batch, and answers with a
 * list that has a table for each sample. One call at a time. */
#define FLOWRUN_INTERPRETER "interpreter"
typedef struct flowrun_interpreter {
  size_t size;
  flowrun_status (*interpret)(void* instance, flowrun_sample* batch, flowrun_receiver predictions);
} flowrun_interpreter;

/* Its functions pass LibTorch's C++ types, so it is declared in <flowrun/torch/model.hpp>. */
#define FLOWRUN_MODEL "model"

/* ---- The plugin. These are called from one thread, before and after all the abilities. --------------------------- */

typedef struct flowrun_plugin {
  size_t size;
  uint32_t abi_version;
  const char* name;
  const char* fingerprint; /* NULL, or how C++ types were built: a node and its children must agree on it */
  flowrun_status (*describe)(flowrun_receiver schema);
  const void* (*ability)(const char* id); /* NULL for one that it lacks */
  /* The parameters have been checked against the schema, and hold its defaults. */
  flowrun_status (*create)(flowrun_node* node, const flowrun_value* parameters, void** instance);
  /* May be NULL. Gets the settings of the run and the description of the stream, and may return a changed stream. */
  flowrun_status (*setup)(void* instance, const flowrun_value* run, const flowrun_value* stream,
                          flowrun_receiver changed);
  void (*destroy)(void* instance);
} flowrun_plugin;

/* Keep `host` and call nothing yet: the host may be older than the plugin, and finds that out from the answer. */
FLOWRUN_EXPORT const flowrun_plugin* flowrun_plugin_entry(const flowrun_host* host);

/* Draw number `counter` under `key`: the SplitMix64 sequence, which can be entered anywhere. */
static inline uint64_t flowrun_random(uint64_t key, uint64_t counter) {
  uint64_t bits = key + (counter + 1) * UINT64_C(0x9E3779B97F4A7C15);
  bits = (bits ^ (bits >> 30)) * UINT64_C(0xBF58476D1CE4E5B9);
  bits = (bits ^ (bits >> 27)) * UINT64_C(0x94D049BB133111EB);
  return bits ^ (bits >> 31);
}

#ifdef __cplusplus
}
#endif

#endif
