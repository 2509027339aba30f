// Checks a table of settings against the parameters that a schema declares, and gives their values.
#pragma once

#include <flowrun/value.hpp>
#include <string>

#include "runtime/plugin/catalog.hpp"
#include "runtime/plugin/parameters/variables.hpp"

namespace flowrun::runtime {

class Binder {
 public:
  Binder(Variables& variables, Catalog& catalog) : variables_(variables), catalog_(catalog) {}

  // With defaults filled in. `owner` is the table's dotted path, and `help` says where its keys are listed.
  Value bind_table(const Value& declarations, Setting& table, const std::string& owner, const std::string& help);

  // One value, whose dotted path is `name`.
  Value bind(const Value& declaration, Setting& setting, const std::string& name, const std::string& help);

  // Loads a plugin, and blames `name`'s line if that fails.
  const Plugin& load(Setting& name, const std::string& what);

 private:
  struct Site;

  void bind_key(const Value& declaration, Setting& table, const std::string& owner, const std::string& help,
                Value& values);
  Value bind_as_written(Setting& setting);
  Value bind_scalar(const Site& site, const std::string& type);
  Value bind_numbers(const Site& site, std::size_t count);
  Value bind_items(const Site& site, const Value& item_declaration);
  Value bind_nested(const Site& site, const std::string& type);

  Variables& variables_;
  Catalog& catalog_;
};

// Those of a plugin outside a graph, and so without variables.
Value bind_parameters(const Plugin& plugin, Setting table, Catalog& catalog, const std::string& help);

// What a parameter accepts, in words: "a number from 0 to 1".
std::string expectation(const Value& declaration);

}  // namespace flowrun::runtime
