/* The C interface of a task, such as detection. C++ authors use <flowrun/task.hpp>. The rules of abi.h hold here too.
 *
 * A model names the task's plugin in its stream's `task`. The host sets it up as a child of each evaluator and
 * interpreter, with that stage's run and stream, and `flowrun check` sets up one more. The run then has `trained`, the
 * trainer's stream, and `task`, the plugin's name. The stage reaches it as `host->child(node, FLOWRUN_TASK, ...)`. */
#ifndef FLOWRUN_TASK_H
#define FLOWRUN_TASK_H

#include <flowrun/abi.h>

/* One call at a time, except for `check`. The functions after `finish` may be NULL. Batches have been evaluated, so
 * they hold the model's outputs. Only `show` also gets training batches. */
#define FLOWRUN_TASK "task"
typedef struct flowrun_task {
  size_t size;
  flowrun_status (*goals)(void* instance, flowrun_receiver goals); /* "min" or "max" by metric, the main one first */
  flowrun_status (*add)(void* instance, flowrun_sample* batch);
  flowrun_status (*finish)(void* instance, flowrun_receiver metrics); /* of the batches since the last `finish` */
  /* For `flowrun predict`: a table for one sample, and the same drawn on its photo, which is uint8 [H, W, 3]. */
  flowrun_status (*predict)(void* instance, flowrun_sample* batch, int64_t row, flowrun_receiver prediction);
  flowrun_status (*draw)(void* instance, flowrun_sample* batch, int64_t row, const flowrun_tensor* photo);
  /* For report.html: a table for one sample, with any of `text`, `truth`, `prediction` and `detections`. */
  flowrun_status (*show)(void* instance, flowrun_sample* batch, int64_t row, flowrun_receiver shown);
  /* For `flowrun check`: each sample as it reaches the batcher, from several threads at once. It reports findings. */
  flowrun_status (*check)(void* instance, flowrun_sample* sample);
  flowrun_status (*display)(flowrun_receiver display); /* a table with the members of flowrun::TaskDisplay */
  /* For report.html. `size` may end here. `charts` comes just before `finish`, and gives a table with the
   * members of flowrun::Charts. */
  flowrun_status (*charts)(void* instance, flowrun_receiver charts);
  /* A list with a number for each sample, the higher the worse, or an empty one. The samples with the highest are
   * shown. Each process asks about its own batches, so the answer must not depend on what `add` has got. */
  flowrun_status (*badness)(void* instance, flowrun_sample* batch, flowrun_receiver badness);
  /* For `flowrun init`, without an instance: from a contract::RecipeRequest to a contract::Recipe. */
  flowrun_status (*recipe)(const flowrun_value* request, flowrun_receiver recipe);
} flowrun_task;

#endif
