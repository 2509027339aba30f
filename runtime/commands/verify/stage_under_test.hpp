// A stage under verification, set up alone, and the numbered items that it works on: samples, pairs, batches or
// reports.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/commands/verify/test_data.hpp"

namespace flowrun::runtime {

struct Candidate {
  std::string name;
  std::vector<std::filesystem::path> folders;  // to search first
  std::vector<std::string> sets;               // KEY=VALUE

  // Its schema's example, with those applied.
  Setting parameters(const Plugin& plugin) const;
};

class StageUnderTest {
 public:
  using Item = std::vector<Record>;

  // With `only_declared`, the samples lose the fields that its schema does not ask for.
  StageUnderTest(const Candidate& candidate, const DataKind& kind, bool only_declared = false);
  ~StageUnderTest();
  StageUnderTest(const StageUnderTest&) = delete;
  StageUnderTest& operator=(const StageUnderTest&) = delete;

  const Plugin& plugin() const { return *node_.plugin; }
  const Stage& stage() const { return *stage_; }
  const std::string& id() const { return node_.id; }
  const Value& stream() const { return stream_; }  // as it has promised

  std::size_t size() const { return size_; }
  std::int64_t index_of(std::size_t number) const;  // in a reader
  Item input(std::size_t number) const;

  // Changes the item in place. One that is dropped or unreadable ends up empty; any other fault is thrown.
  void process(std::size_t number, Item& item) const;

  Value outcome(std::size_t number) const;
  static Value summary(Item& item);

  // As in `the sample "shapes_0450"`.
  std::string title(std::size_t number) const;

 private:
  flowrun_status call(std::size_t number, Item& item) const;
  flowrun_status apply_with_partners(std::size_t number, Record& sample, std::uint64_t key) const;
  void batch_the_data();
  flowrun_status show_report(Record& report) const;

  Catalog catalog_;
  Findings findings_;
  TestData data_;
  GraphNode node_;
  std::unique_ptr<Stage> stage_;
  Value stream_;
  std::size_t size_ = TestData::count;
  std::size_t group_ = 1;   // samples in an item
  std::int64_t count_ = 0;  // of a reader
  std::filesystem::path run_folder_;
};

}  // namespace flowrun::runtime
