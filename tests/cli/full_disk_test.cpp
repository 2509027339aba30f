// A command whose write fails leaves nothing in the way of the next try.
#include <map>

#include "formats/formatted.hpp"
#include "formats/new_files.hpp"
#include "tests/support/data_sets.hpp"

namespace flowrun::test {
namespace {

class FullDisk : public DataSetTest {
 protected:
  FullDisk() {
    for (const char* name : {"train/a", "train/b", "train/c", "val/d"}) add(name);
    write_data_graph();
  }

  std::map<fs::path, std::string> files_in_out() const {
    std::map<fs::path, std::string> files;
    fs::create_directories(folder / "out");
    for (const fs::path& file : fs::recursive_directory_iterator(folder / "out")) {
      if (fs::is_regular_file(file)) files[file] = read_file(file);
    }
    return files;
  }

  // No file may grow beyond that many blocks of 512 bytes, but the messages are not limited.
  std::string with_room_for(int blocks, const Arguments& command) const {
    // LLVM's OpenMP registers each process in a file, which the limit leaves behind empty. The next process with the
    // same id would die of SIGBUS when it reads that.
    const std::string script = formatted(
        R"((ulimit -f {}; "$@" & wait $!; echo "status $?"; rm -f /dev/shm/__KMP_REGISTERED_LIB_$!_*) 2>&1 | cat)",
        blocks);
    return Process(Arguments{"/bin/sh", "-c", script, "sh"} + program() + command, folder.path()).wait().out;
  }

  void expect_a_clean_failure_and_then_success(const Arguments& command, int blocks = 1) const {
    const auto before = files_in_out();
    EXPECT_THAT(with_room_for(blocks, command), mentions("cannot write", "out/", "File too large", "status 1\n"));
    EXPECT_TRUE(files_in_out() == before);
    const Outcome again = flowrun(command);
    EXPECT_EQ(again.status, 0) << again.err;
    EXPECT_FALSE(files_in_out() == before);
  }

  void train() const {
    flowrun(Arguments{"builtin:ssd_voc", "--json", "--out", "r", "--threads", "1"} + sets({"size=64", "run.steps=1"}))
        .json();
  }
};

TEST_F(FullDisk, InitLeavesNoGraph) {
  REQUIRE_STAGE("trainer");
  ::setenv("HF_HUB_OFFLINE", "1", 1);
  expect_a_clean_failure_and_then_success({"init", "d", "--out", "out/g.toml", "--no-timing"}, 0);
}

// The project's first file is small enough.
TEST_F(FullDisk, NewStageLeavesNoPartOfAProject) {
  expect_a_clean_failure_and_then_success({"new-stage", "glow", "--out", "out/glow"});
}

TEST_F(FullDisk, DumpLeavesNoBatch) { expect_a_clean_failure_and_then_success({"dump", "g.toml", "--out", "out/d"}); }

TEST_F(FullDisk, DumpTakesItsFirstBatchBackIfALaterOneFails) {
  folder.write("out/batch-000001.safetensors", "mine");
  const auto before = files_in_out();
  EXPECT_THAT(flowrun({"dump", "g.toml", "--batches", "2", "--out", "out"}).err, mentions("000001", "exists"));
  EXPECT_TRUE(files_in_out() == before);
}

TEST_F(FullDisk, PackLeavesNoShard) { expect_a_clean_failure_and_then_success({"pack", "g.toml", "--out", "out/p"}); }

TEST_F(FullDisk, PreviewKeepsTheEarlierPicture) {
  folder.write("out/p.png", "earlier");
  expect_a_clean_failure_and_then_success({"preview", "g.toml", "--out", "out/p.png"});
}

TEST_F(FullDisk, ExportReportAndPredictLeaveNoPartOfAFile) {
  REQUIRE_STAGE("trainer");
  train();
  expect_a_clean_failure_and_then_success({"export", "r", "--out", "out/m.safetensors"});
  expect_a_clean_failure_and_then_success({"report", "r", "--out", "out/r.html"});
  expect_a_clean_failure_and_then_success({"predict", "r", "d/val/d.jpg", "--out", "out/pictures"});
  EXPECT_TRUE(fs::exists(folder / "out/pictures/d.jpg"));
}

TEST_F(FullDisk, ANewFileReplacesNoneThatHasAppearedMeanwhile) {
  const auto race = [&](const fs::path& partial) {
    replace_file(partial, "ours");
    folder.write("out/f", "theirs");
  };
  folder.write("out/f.partial", "a user's");
  EXPECT_THAT(message_of<Error>([&] { NewFiles().write_with(folder / "out/f", race); }), mentions("exists"));
  EXPECT_THAT(files_in_out(), ::testing::ElementsAre(::testing::Pair(folder / "out/f", "theirs"),
                                                     ::testing::Pair(folder / "out/f.partial", "a user's")));
}

}  // namespace
}  // namespace flowrun::test
