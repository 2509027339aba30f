#include <malloc.h>

#include <csignal>
#include <cstdio>
#include <map>

#include "formats/formatted.hpp"
#include "formats/json.hpp"
#include "formats/text.hpp"
#include "runtime/base/console.hpp"
#include "runtime/cluster/launcher.hpp"
#include "runtime/commands/cli/commands.hpp"
#include "runtime/commands/cli/watchdog.hpp"
#include "runtime/plugin/parameters/faults.hpp"

namespace flowrun::runtime {
namespace {

// By default glibc gives large blocks back to the system as they are freed, and a training step then pays a page
// fault for every 4 KiB of its activations.
void keep_freed_memory() {
  ::mallopt(M_MMAP_THRESHOLD, 32 << 20);
  ::mallopt(M_TRIM_THRESHOLD, 1 << 30);
  ::mallopt(M_TOP_PAD, 64 << 20);
}

int dispatch(std::vector<std::string> arguments) {
  const std::optional<Options> options = parse_options(std::move(arguments));
  if (!options) return 0;
  if (options->command != "run") drop_inherited_rank();
  const std::optional<Launcher> launcher = find_launcher();
  if (launcher && launcher->tasks &&
      (options->command == "pack" || options->command == "dump" || options->command == "preview" ||
       options->command == "report" || options->command == "init" || options->command == "new-stage")) {
    throw Refusal(formatted("all {} tasks would write the same files\n  start `flowrun {}` without a launcher",
                            *launcher->tasks, options->command));
  }
  if (launcher && launcher->tasks && options->command == "parity") {
    throw Refusal(
        "parity runs both set-ups in one process\n  start it without a launcher, and use --against run.replicas=N");
  }
  if (launcher && launcher->tasks &&
      (!options->run.empty() || options->command == "profile" || options->command == "check")) {
    throw Refusal(formatted("`flowrun {}` runs in one process, on all its devices\n  start it without a launcher",
                            options->command));
  }
  const std::map<std::string, int (*)(const Options&)> commands{{"run", run_command},
                                                                {"dump", dump_command},
                                                                {"bench", bench_command},
                                                                {"preview", preview_command},
                                                                {"stages", stages_command},
                                                                {"draw", draw_command},
                                                                {"pack", pack_command},
                                                                {"parity", parity_command},
                                                                {"eval", eval_command},
                                                                {"predict", predict_command},
                                                                {"export", export_command},
                                                                {"profile", profile_command},
                                                                {"report", report_command},
                                                                {"init", init_command},
                                                                {"check", check_command},
                                                                {"new-stage", new_stage_command},
                                                                {"completion", completion_command}};
  // A run starts its own, and `stages --verify` forks.
  const bool is_watched = options->command != "run" && options->command != "stages";
  const std::jthread watchdog = is_watched ? start_watchdog(true) : std::jthread();
  return commands.at(options->command)(*options);
}

}  // namespace

int exit_status_of(const std::exception& error) { return dynamic_cast<const Refusal*>(&error) != nullptr ? 2 : 1; }

std::string failure_text(const std::exception& error) {
  if (const auto* refusal = dynamic_cast<const Refusal*>(&error)) {
    std::vector<std::string> messages = messages_of(*refusal);
    for (std::string& message : messages) message = printable_message(message);
    return join(messages, "\n");
  }
  if (dynamic_cast<const Error*>(&error) == nullptr) return printable_message(error.what());
  // A stage's failure may be a library's own text in several lines, such as TorchScript's traceback.
  std::vector<std::string> lines = split(trim(error.what()), '\n');
  for (std::string& line : std::span(lines).subspan(1)) line.insert(0, line.starts_with("  ") ? 0 : 2, ' ');
  return printable_message(join(lines, "\n"));
}

void print_line(const std::string& text) {
  std::puts(text.c_str());
  if (std::fflush(stdout) != 0 && errno != EPIPE) throw Error("cannot write to standard output");
}

void print_result(const Options& options, const Value& json, const std::vector<std::string>& lines) {
  if (options.json) return print_line(printable_lines(to_json(json, 2)));
  std::vector<std::string> shown;
  std::ranges::transform(lines, std::back_inserter(shown), printable_message);
  print_line(join(shown, "\n"));
}

}  // namespace flowrun::runtime

int main(int count, char** arguments) {
  using namespace flowrun::runtime;
  keep_freed_memory();
  std::signal(SIGXFSZ, SIG_IGN);  // a write beyond `ulimit -f` then fails as any other does, and is cleaned up
  try {
    return dispatch({arguments + 1, arguments + count});
  } catch (const std::exception& error) {
    note_lines(failure_text(error));
    return exit_status_of(error);
  }
}
