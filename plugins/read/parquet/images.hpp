// The images of Parquet files, with their classes or boxes. The labels are read at the start, and the images a row
// group at a time.
#pragma once

#include "plugins/read/block_cache.hpp"
#include "plugins/read/pack/annotations.hpp"
#include "plugins/read/parquet/columns.hpp"
#include "plugins/read/split.hpp"

namespace flowrun::read {

struct ParquetImageKeys {
  std::vector<std::string> classes;
  std::string box_format = "auto";
  std::string coordinates = "pixels";
  std::optional<Bytes> window;
  FrameChoice frame;

  void add_to(Schema& schema);
};

class ParquetImages {
 public:
  // It describes its samples in the stream.
  ParquetImages(std::vector<ParquetFile> files, ParquetColumns columns, ParquetImageKeys keys, const Split& split,
                Setup& setup);

  std::size_t count() const { return rows_.size(); }
  std::span<const std::int64_t> labels(std::size_t index) const { return annotations_.labels(index); }
  void read(std::size_t index, Sample& sample);

  // A block is a row group.
  const std::vector<std::int64_t>& block_ends() const { return ends_; }
  BlockCache<Cells>& blocks() { return cache_; }

 private:
  struct Group {
    std::size_t file = 0;
    int number = 0;
    std::int64_t first_row = 0;  // in the file
  };
  using Labels = std::map<std::string, Cells>;  // of a group, by column

  std::vector<Labels> read_labels(const Split& split, const Value& run);
  void settle_classes(std::span<const Labels> labels);
  void settle_box_format(std::span<const Labels> labels, Setup& setup);
  Annotation annotation_of(const Labels& labels, std::size_t row) const;
  Size size_in(const Labels& labels, std::size_t row) const;
  void choose_window(Setup& setup);
  bool is_sorted_by_class() const;
  std::size_t block_of(std::size_t index) const;
  std::string key_of(const Group& group, std::size_t row) const;
  std::string place_of(std::size_t index) const;

  // Calls `visit(index, labels, row)` for each sample.
  template <class Visit>
  void for_each_row(std::span<const Labels> labels, const Visit& visit) const;

  std::vector<ParquetFile> files_;
  ParquetColumns columns_;
  ParquetImageKeys keys_;
  std::map<std::string, double, std::less<>> class_numbers_;  // for a column of names
  std::vector<Group> groups_;
  std::vector<std::int64_t> ends_;
  std::vector<std::uint32_t> rows_;  // of each sample, in its group
  std::vector<Size> sizes_;          // likewise, if there are boxes
  Annotations annotations_{{}};
  std::size_t at_once_ = 1;
  BlockCache<Cells> cache_;
};

}  // namespace flowrun::read
