/* An optional ability of an accelerator: making the images of a batch. Without it, the CPU makes them. C++ authors use
 * <flowrun/accelerator.hpp>. The rules of abi.h hold here too. All pointers lead into the device's memory. */
#ifndef FLOWRUN_CANVASES_H
#define FLOWRUN_CANVASES_H

#include <flowrun/abi.h>

#ifdef __CUDACC__
#define FLOWRUN_ANYWHERE __host__ __device__ inline
#elif defined(__cplusplus)
#define FLOWRUN_ANYWHERE inline
#else
#define FLOWRUN_ANYWHERE static inline
#endif

/* One more kind of flowrun_color_op: each level is rounded, and looked up in the layer's table number values[0]. */
enum { FLOWRUN_COLOR_TABLE = 100 };

/* A table has 256 levels for each of R, G and B. A histogram has as many counts. */
enum { FLOWRUN_TABLE_LENGTH = 3 * 256 };

/* Its colour at a pixel of the canvas is the mean of its `pixels` around where `map` takes that pixel's centre, under
 * the filter, after the colour operations. Its coverage is the share of that pixel that lies inside `visible`. */
typedef struct flowrun_layer {
  const uint8_t* pixels;          /* RGB; NULL if it is all `color` */
  const flowrun_color_op* colors; /* of the kinds that look at one pixel */
  const uint8_t* tables;
  int32_t color_count;
  int32_t width, height, stride;
  int32_t filter;
  /* If set, the filter is not widened, and the outermost pixels repeat. Otherwise it is as wide as a step of the map if
   * that is over 1, and ends at the edge. */
  int32_t is_oblique;
  int32_t covers;   /* if set, its coverage is 1 everywhere */
  float map[6];     /* laid out as in flowrun_warp */
  float visible[4]; /* x0, y0, x1, y1 */
  float color[3];
  float opacity;
  float sharpen; /* unless 0, the map changes nothing, and this times the distance from the smoothed image is added */
} flowrun_layer;

/* The layers share each pixel, from the last to the first. An opaque one takes its coverage, as far as that is left.
 * Another takes its coverage times its opacity of what is left. The fill takes the rest. */
typedef struct flowrun_canvas {
  const flowrun_layer* layers;
  void* target; /* gets (level - mean) / deviation, rounded to the nearest */
  /* NULL, or zeros that count the rounded levels. `table` then gets flowrun_table_of them, for `effect`. */
  uint32_t* histogram;
  uint8_t* table;
  flowrun_color_op effect;
  int32_t layer_count;
  int32_t width, height;
  flowrun_dtype dtype; /* float32, float16, bfloat16 or uint8 */
  int32_t channels_last;
  float fill[3], mean[3], deviation[3];
} flowrun_canvas;

/* Canvases that need nothing from each other. A later pass may show their targets, and use their tables. */
typedef struct flowrun_pass {
  const flowrun_canvas* canvases;
  int32_t count;
  int32_t width, height; /* no canvas has more */
  int32_t has_histograms;
} flowrun_pass;

#define FLOWRUN_CANVASES "canvases"
typedef struct flowrun_canvases {
  size_t size;
  flowrun_status (*paint)(void* port, const flowrun_pass* pass); /* the struct itself lies in main memory */
} flowrun_canvases;

FLOWRUN_ANYWHERE float flowrun_mean_level(const uint32_t* counts) {
  uint64_t sum = 0;
  uint64_t pixels = 0;
  for (uint64_t level = 0; level < 256; ++level) {
    sum += level * counts[level];
    pixels += counts[level];
  }
  return (float)sum / (float)pixels;
}

/* The 256 new levels of one channel, for FLOWRUN_COLOR_CONTRAST, _AUTOCONTRAST or _EQUALIZE. */
FLOWRUN_ANYWHERE void flowrun_table_of(const uint32_t* histogram, const flowrun_color_op* effect, ptrdiff_t channel,
                                       uint8_t* levels) {
  const uint32_t* counts = histogram + 256 * channel;
  int low = 0;
  int high = 255;
  while (low < 255 && counts[low] == 0) ++low;
  while (high > low && counts[high] == 0) --high;
  uint32_t step = 0; /* the pixels for each level of a flat histogram, without the brightest */
  for (int level = low; level < high; ++level) step += counts[level];
  step /= 255;
  float grey = 0;
  if (effect->kind == FLOWRUN_COLOR_CONTRAST) {
    grey = 0.299F * flowrun_mean_level(histogram) + 0.587F * flowrun_mean_level(histogram + 256) +
           0.114F * flowrun_mean_level(histogram + 512);
  }
  uint32_t darker = step / 2;
  for (int level = 0; level < 256; darker += counts[level++]) {
    int whole = level;
    if (effect->kind == FLOWRUN_COLOR_AUTOCONTRAST && high > low) whole = (level - low) * 255 / (high - low);
    if (effect->kind == FLOWRUN_COLOR_EQUALIZE && step > 0) whole = (int)(darker / step);
    float result = (float)whole;
    if (effect->kind == FLOWRUN_COLOR_CONTRAST) result = grey + effect->values[0] * (result - grey) + 0.5F;
    levels[level] = (uint8_t)(result < 0 ? 0 : result > 255 ? 255 : result);
  }
}

#endif
