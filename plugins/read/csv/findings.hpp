// What is amiss between a table, its images and the tables of the other splits.
#pragma once

#include <filesystem>
#include <flowrun/setup.hpp>
#include <span>
#include <string>

#include "plugins/read/csv/sheet.hpp"

namespace flowrun::read {

// Those that lie beside the sheet's images, and that neither it nor a table of another split names.
void report_images_without_rows(const Sheet& sheet, const std::filesystem::path& root, const Node& node);

// The groups that the rows `validated` share with the rows or the table for training.
void report_shared_groups(const Sheet& sheet, std::span<const Sheet::Row* const> validated, const std::string& group,
                          const std::filesystem::path& root, Setup& setup);

}  // namespace flowrun::read
