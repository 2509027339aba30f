/* A reader with state, on the header beside it. Sample i is a generated image of 4 by 2 pixels, whose level is
 * 10 i + x, with one box. It is mirrored and brightened by `levels`. */
#include <flowrun/abi.h>
#include <stdlib.h>
#include <string.h>

#define TEXT(name, value) {.key = (name), .type = FLOWRUN_TEXT, .text = (value)}
#define GROUP(name, kind, array) \
  {.key = (name), .type = (kind), .items = (array), .count = sizeof(array) / sizeof *(array)}

static const flowrun_host* host;

typedef struct {
  flowrun_node* node;
  float levels;
  int64_t starts;
} instance;

static flowrun_status describe(flowrun_receiver receiver) {
  const flowrun_value levels[] = {TEXT("name", "levels"),
                                  TEXT("type", "number"),
                                  TEXT("doc", "To add."),
                                  {.key = "default", .type = FLOWRUN_REAL, .real = 1}};
  const flowrun_value parameters[] = {GROUP(NULL, FLOWRUN_TABLE, levels)};
  const flowrun_value makes[] = {TEXT("image", "image"), TEXT("boxes", "boxes")};
  const flowrun_value entries[] = {GROUP("parameters", FLOWRUN_LIST, parameters), GROUP("makes", FLOWRUN_TABLE, makes)};
  const flowrun_value schema = GROUP(NULL, FLOWRUN_TABLE, entries);
  receiver.put(receiver.self, &schema);
  return FLOWRUN_OK;
}

static flowrun_status create(flowrun_node* node, const flowrun_value* parameters, void** result) {
  instance* self = malloc(sizeof *self);
  if (self == NULL) return host->fail(FLOWRUN_FAILED, "out of memory");
  *self = (instance){node, (float)parameters->items[0].real, 1};
  *result = self;
  return FLOWRUN_OK;
}

static flowrun_status count(void* self, int64_t* result) {
  (void)self;
  *result = 4;
  return FLOWRUN_OK;
}

static flowrun_status read_sample(void* opaque, int64_t index, flowrun_sample* sample) {
  const instance* self = opaque;
  const char key[] = {(char)('a' + index), 0};
  host->identify(sample, key, key);
  if (index == 3) return host->fail(FLOWRUN_UNREADABLE, "the last one is");

  const int64_t image_shape[] = {2, 4, 3};
  flowrun_field image = {sizeof image,
                         "image",
                         FLOWRUN_MEANING_IMAGE,
                         {NULL, FLOWRUN_DEVICE_CPU, 0, 3, {FLOWRUN_UINT, 8, 1}, image_shape, NULL, 0}};
  if (host->add_field(sample, &image) != FLOWRUN_OK) return FLOWRUN_FAILED;
  for (int i = 0; i < 24; ++i) ((uint8_t*)image.tensor.data)[i] = (uint8_t)(10 * index + i / 3 % 4);

  const int64_t box_shape[] = {1, 4};
  flowrun_field boxes = {sizeof boxes,
                         "boxes",
                         FLOWRUN_MEANING_BOXES,
                         {NULL, FLOWRUN_DEVICE_CPU, 0, 2, {FLOWRUN_FLOAT, 32, 1}, box_shape, NULL, 0}};
  if (host->add_field(sample, &boxes) != FLOWRUN_OK) return FLOWRUN_FAILED;
  const float box[] = {0, 0, 1, 2};
  memcpy(boxes.tensor.data, box, sizeof box);

  const flowrun_warp mirror = {sizeof mirror, {-1, 0, 4, 0, 1, 0}, 4, 2, NULL, NULL};
  const float more = self->levels;
  const flowrun_color_op brighter = {FLOWRUN_COLOR_MATRIX, {1, 0, 0, more, 0, 1, 0, more, 0, 0, 1, more}};
  const flowrun_finding finding = {sizeof finding, "generated", FLOWRUN_NOTED, "nowhere", 7, "it is", 0};
  if (host->warp(sample, &mirror) != FLOWRUN_OK || host->recolor(sample, &brighter) != FLOWRUN_OK) {
    return FLOWRUN_FAILED;
  }
  return host->report(self->node, &finding);
}

static flowrun_status save(void* self, flowrun_receiver receiver) {
  const flowrun_value state = {.type = FLOWRUN_INTEGER, .integer = ((instance*)self)->starts};
  receiver.put(receiver.self, &state);
  return FLOWRUN_OK;
}

static flowrun_status load(void* self, const flowrun_value* state) {
  ((instance*)self)->starts = state->integer;
  return FLOWRUN_OK;
}

static const void* ability(const char* id) {
  static const flowrun_reader reader = {sizeof reader, count, read_sample};
  static const flowrun_state state = {sizeof state, save, load};
  if (strcmp(id, FLOWRUN_READER) == 0) return &reader;
  return strcmp(id, FLOWRUN_STATE) == 0 ? &state : NULL;
}

const flowrun_plugin* flowrun_plugin_entry(const flowrun_host* given) {
  static const flowrun_plugin plugin = {
      sizeof plugin, FLOWRUN_ABI_VERSION, "first_reader", NULL, describe, ability, create, NULL, free};
  host = given;
  return &plugin;
}
