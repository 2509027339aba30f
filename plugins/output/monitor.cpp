#include <fcntl.h>

#include <flowrun/stage.hpp>

#include "formats/files.hpp"
#include "formats/json.hpp"
#include "formats/step_log.hpp"
#include "plugins/output/symptoms.hpp"

namespace flowrun::output {
namespace {

class Monitor {
 public:
  void describe(Schema& schema) {
    schema.summary(
        "Log the norms of each layer's weights, gradients and updates to monitor.jsonl, and warn of dead layers and of "
        "training that explodes or stalls.");
    schema.param("every", every_, "How often to look at the layers. That step keeps a copy of the weights.")
        .above(0)
        .operational();
  }

  void setup(Setup& setup) {
    metronome_ = Metronome(every_);
    node_ = setup.node;
  }

  void open(const std::filesystem::path& run_folder) { path_ = run_folder / "monitor.jsonl"; }

  bool review(Sample& report) {
    Value next = report.attributes();
    next.entry("step") = next["step"].integer() + 1;
    report.set_attribute("wants_norms", metronome_.due(next));
    return false;
  }

  void observe(const Sample& report, const std::optional<Sample>& /*snapshot*/) {
    const Value now = report.attributes();
    if (now["repeated"].flag()) return;
    const std::int64_t step = now["step"].integer();
    if (!file_) {
      // A crash may have left lines of steps that are now computed again.
      file_ = std::make_unique<File>(path_, O_WRONLY | O_CREAT | O_APPEND);
      std::filesystem::resize_file(path_, length_up_to_step(read_file(path_, UINT64_MAX), step - 1));
    }
    if (const Value& layers = now["train"]["layers"]; !layers.is_null()) {
      file_->write(to_json(Value::table({{"step", step}, {"layers", layers}})) + "\n");
    }
    for (const Finding& finding : symptoms_.examine(step, now["steps"].integer(), now["train"])) node_.report(finding);
  }

 private:
  Interval every_{20, Interval::Unit::steps};

  Metronome metronome_;
  Node node_;
  std::filesystem::path path_;
  std::unique_ptr<File> file_;
  Symptoms symptoms_;
};

}  // namespace
}  // namespace flowrun::output

FLOWRUN_STAGE("monitor", flowrun::output::Monitor)
