/* Runs one stage alone, under the real host. A test links libflowrun_harness for these; a plugin never does.
 * <flowrun/testing.hpp> wraps them for C++. */
#ifndef FLOWRUN_HARNESS_H
#define FLOWRUN_HARNESS_H

#include <flowrun/abi.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct flowrun_harness flowrun_harness;

FLOWRUN_EXPORT const flowrun_host* flowrun_harness_host(void);

/* Loads a stage, by its name or by the path of its library, checks `parameters` (TOML, as in a node of a graph) and
 * sets it up with `run` and `stream`. */
FLOWRUN_EXPORT flowrun_status flowrun_harness_open(const char* stage, const char* parameters, const flowrun_value* run,
                                                   const flowrun_value* stream, flowrun_harness** harness);
FLOWRUN_EXPORT void flowrun_harness_close(flowrun_harness* harness);

FLOWRUN_EXPORT flowrun_status flowrun_harness_ability(flowrun_harness* harness, const char* id, const void** ability,
                                                      void** instance);

/* A table of `stream`, as the stage left it, and `findings`, a list of all that it has reported. */
FLOWRUN_EXPORT flowrun_status flowrun_harness_state(flowrun_harness* harness, flowrun_receiver state);

#ifdef __cplusplus
}
#endif

#endif
