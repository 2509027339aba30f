// The arrays of numbers in a MATLAB or NumPy file.
#pragma once

#include <filesystem>
#include <flowrun/tensor.hpp>
#include <memory>
#include <string>
#include <vector>

namespace flowrun::read {

struct Variable {
  std::string name;
  Shape shape;
  std::string kind;  // empty for real numbers; otherwise as in "a struct"
};

// Values as the file has them. They need no alignment.
struct Array {
  Shape shape;
  DType dtype;
  bool column_major = false;
  const void* data = nullptr;
  std::shared_ptr<const void> owner;
  std::string name;  // empty in a NumPy file

  // In row-major order. With `channels_first`, the last of three axes becomes the first.
  void copy_to(std::span<float> target, bool channels_first = false) const;
  std::vector<float> values() const;
};

// All errors are Unreadable.
class ArrayFile {
 public:
  virtual ~ArrayFile() = default;

  // The content decides the format.
  static std::unique_ptr<ArrayFile> open(const std::filesystem::path& path);
  static std::unique_ptr<ArrayFile> open(const std::filesystem::path& path, std::string bytes);

  // Both take the variable of that name or, without one, the only array of real numbers. Several are a Refusal. For an
  // input, a scalar counts only if there is nothing else, and `except` never does.
  Array choose_input(const std::string& name, const std::string& except) { return choose(name, except, true); }
  Array choose_label(const std::string& name) { return choose(name, "", false); }

 protected:
  virtual Array read(std::size_t variable) = 0;

  std::vector<Variable> variables_;

 private:
  Array choose(const std::string& name, const std::string& except, bool is_input);
  std::string listing() const;

  std::filesystem::path path_;
};

}  // namespace flowrun::read
