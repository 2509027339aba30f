/* For a trainer that reaches its devices by itself, as one in another process does. The rules of abi.h hold here too.
 *
 * If a graph has a stage whose name ends in _trainer and that has this ability, the host asks it in place of the plugin
 * "cuda". It divides those devices among the replicas as it would its own, and leaves every batch in main memory. */
#ifndef FLOWRUN_DEVICE_FINDER_H
#define FLOWRUN_DEVICE_FINDER_H

#include <flowrun/abi.h>

#define FLOWRUN_DEVICE_FINDER "device_finder"
typedef struct flowrun_device_finder {
  size_t size;
  flowrun_status (*list)(flowrun_receiver devices); /* as an accelerator's, and without an instance */
} flowrun_device_finder;

#endif
