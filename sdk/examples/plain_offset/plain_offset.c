/* An augmenter on abi.h alone. */
#include <flowrun/abi.h>
#include <stdlib.h>
#include <string.h>

#define TEXT(name, value) {.key = (name), .type = FLOWRUN_TEXT, .text = (value)}
#define GROUP(name, kind, array) \
  {.key = (name), .type = (kind), .items = (array), .count = sizeof(array) / sizeof *(array)}

static const flowrun_host* host;

static flowrun_status describe(flowrun_receiver receiver) {
  const flowrun_value levels[] = {TEXT("name", "levels"),
                                  TEXT("type", "number"),
                                  TEXT("doc", "The most to add."),
                                  {.key = "default", .type = FLOWRUN_REAL, .real = 20}};
  const flowrun_value parameters[] = {GROUP(NULL, FLOWRUN_TABLE, levels)};
  const flowrun_value needs[] = {TEXT(NULL, "image")};
  const flowrun_value entries[] = {TEXT("summary", "Brighten the image at random."),
                                   GROUP("parameters", FLOWRUN_LIST, parameters),
                                   GROUP("needs", FLOWRUN_LIST, needs),
                                   {.key = "keeps_geometry", .type = FLOWRUN_BOOLEAN, .integer = 1}};
  const flowrun_value schema = GROUP(NULL, FLOWRUN_TABLE, entries);
  receiver.put(receiver.self, &schema);
  return FLOWRUN_OK;
}

static flowrun_status create(flowrun_node* node, const flowrun_value* parameters, void** instance) {
  (void)node;
  double* levels = calloc(1, sizeof *levels);
  if (levels == NULL) return host->fail(FLOWRUN_FAILED, "out of memory");
  for (size_t i = 0; i < parameters->count; ++i) {
    if (strcmp(parameters->items[i].key, "levels") == 0) *levels = parameters->items[i].real;
  }
  *instance = levels;
  return FLOWRUN_OK;
}

static flowrun_status apply(void* instance, flowrun_sample* sample, uint64_t random_key) {
  const double share = (double)(flowrun_random(random_key, 0) >> 11) * 0x1p-53;
  const float offset = (float)(share * *(const double*)instance);
  const flowrun_color_op op = {FLOWRUN_COLOR_MATRIX, {1, 0, 0, offset, 0, 1, 0, offset, 0, 0, 1, offset}};
  return host->recolor(sample, &op);
}

static const void* ability(const char* id) {
  static const flowrun_transform transform = {sizeof transform, apply};
  return strcmp(id, FLOWRUN_TRANSFORM) == 0 ? &transform : NULL;
}

const flowrun_plugin* flowrun_plugin_entry(const flowrun_host* given) {
  static const flowrun_plugin plugin = {.size = sizeof plugin,
                                        .abi_version = FLOWRUN_ABI_VERSION,
                                        .name = "plain_offset",
                                        .describe = describe,
                                        .ability = ability,
                                        .create = create,
                                        .destroy = free};
  host = given;
  return &plugin;
}
