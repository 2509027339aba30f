// The run
#pragma once

#include <flowrun/contract.hpp>

namespace flowrun::contract {

// Every stage gets these settings in `setup.run`.
struct Run {
  std::string node;                  // The stage's own node, as in `train.flip`.
  std::int64_t seed = 0;             // The seed of the run.
  int threads = 1;                   // The cores that this process may use.
  std::int64_t memory = 0;           // The bytes of memory that this process may use.
  int replicas = 1;                  // The copies of the trainer, over all processes.
  int processes = 1;                 // The number of processes.
  std::string device = "cpu";        // The kind of device, `cpu` or `cuda`.
  std::optional<double> capability;  // The lowest compute capability among its GPUs, such as 7.5.
  std::string images = "floats";     // What a device is sent: `floats`, `windows` or `jpeg`.
  bool checks = false;               // True under `flowrun check` and `flowrun init`.
  std::optional<std::string> cache;  // A folder for files that can be made again.
  ByName<std::string> attachments;   // The files that earlier stages or a checkpoint have attached.

  // A reader also gets:
  std::optional<bool> evaluated;  // True if its chain is for validation.

  // A stage after a batcher also gets:
  std::int64_t steps = 0;            // The steps of the whole run.
  std::int64_t steps_per_epoch = 0;  // The steps of one pass over the training data.
  std::int64_t batch_size = 0;       // The samples of one batch, over all replicas.
  std::string batcher;               // The node that makes the training batches.

  // An observer also gets:
  ByName<std::string> metrics;              // For each `CHAIN.NAME`, whether `min` or `max` is best.
  ByName<std::vector<std::string>> splits;  // For each validation chain, the splits of its readers.

  // Under `eval` and `predict`, a trainer and its model also get:
  bool applies_checkpoint = false;       // True, since the weights come from a checkpoint.
  bool predicts = false;                 // True under `flowrun predict`.
  std::string run_folder;                // The folder of the run that is applied.
  std::vector<std::string> set_by_user;  // The trainer's keys that `--set` has given.
  bool trusts = false;                   // True if the user lets the run's own programs be executed, with `--trust`.

  // An evaluator, an interpreter and their task get:
  Value trained;                    // The `Stream` that left the trainer.
  std::optional<std::string> task;  // The plugin of the model's task, if it has one.

  // An interpreter gets `attachments`, and these:
  bool raw = false;                     // True if the user wants the model's outputs as they are.
  std::optional<double> min_score;      // The lowest score of a prediction that is wanted.
  std::optional<std::string> pictures;  // A folder to draw the predictions into.
  std::int64_t count = 0;               // How many samples the report or a painter is to show.

  FLOWRUN_MEMBERS(node, seed, threads, memory, replicas, processes, device, capability, images, checks, cache,
                  attachments, evaluated, steps, steps_per_epoch, batch_size, batcher, metrics, splits,
                  applies_checkpoint, predicts, run_folder, set_by_user, trusts, trained, task, raw, min_score,
                  pictures, count)
};

}  // namespace flowrun::contract
