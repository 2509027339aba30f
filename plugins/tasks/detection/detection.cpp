#include "plugins/tasks/detection/detection_task.hpp"

FLOWRUN_TASK_STAGE("detection", flowrun::tasks::DetectionTask)
