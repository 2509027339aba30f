// A task's charts
#pragma once

#include <flowrun/contract.hpp>

namespace flowrun::contract {

// This is one line of a plot.
struct Curve {
  std::string name;        // What the legend calls it.
  std::vector<double> x;   // The horizontal position of each point.
  std::vector<double> y;   // The vertical position of each point.
  std::vector<double> at;  // The plot's `parameter` at each point, if it has one.

  FLOWRUN_MEMBERS(name, x, y, at)
};

// This is a chart of up to eight curves. Each axis covers 0 to 1, and any point beyond that.
struct Plot {
  std::string title;          // Its heading.
  std::string x_title;        // What the horizontal axis measures.
  std::string y_title;        // What the vertical axis measures.
  std::string parameter;      // What changes along a curve, such as a threshold.
  std::string note;           // A sentence or two below it.
  std::vector<Curve> curves;  // Its lines.

  FLOWRUN_MEMBERS(title, x_title, y_title, parameter, note, curves)
};

// This is a table of counts. A cell is shaded by its share of its row.
struct Matrix {
  std::string title;                              // Its heading.
  std::string row_title;                          // What the rows are.
  std::string column_title;                       // What the columns are.
  std::string note;                               // A sentence or two below it.
  std::vector<std::string> rows;                  // The name of each row.
  std::vector<std::string> columns;               // The name of each column.
  std::vector<std::vector<std::int64_t>> counts;  // The cells, row by row.

  FLOWRUN_MEMBERS(title, row_title, column_title, note, rows, columns, counts)
};

// This is what `report.html` draws of an evaluation. The page holds all of it, so the task keeps it small.
struct Charts {
  std::vector<Plot> plots;       // Such as precision against recall.
  std::vector<Matrix> matrices;  // Such as a confusion matrix.

  FLOWRUN_MEMBERS(plots, matrices)
};

// This is a further attribute of a batch whose worst samples the report is to show.
struct Selection {
  std::vector<std::int64_t> shown_rows;  // Their rows.

  FLOWRUN_MEMBERS(shown_rows)
};

}  // namespace flowrun::contract
