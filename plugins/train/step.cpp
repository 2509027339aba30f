#include "plugins/train/step.hpp"

#include <flowrun/contracts/step_result.hpp>

namespace flowrun::train {

// Key by key, since their order is that of the columns of metrics.csv, and a figure without a value stays as null.
Value Step::result(const std::vector<std::string>& figure_names, bool times_exchange) const {
  using Result = contract::StepResult;
  const bool finite = is_finite();
  const bool overflow = overflowed.value_or(false);
  Value table;
  set_key(table, &Result::loss, finite || overflow ? std::optional(loss()) : std::nullopt);
  set_key(table, &Result::learning_rate, rate);
  set_key(table, &Result::gradient_norm, finite ? std::optional(gradient_norm()) : std::nullopt);
  if (loss_scale) set_key(table, &Result::loss_scale, loss_scale);
  set_key(table, &Result::gradient_bytes, std::int64_t(bytes));
  for (const double* pair = totals.const_data_ptr<double>(); const std::string& name : figure_names) {
    pair += 2;
    if (!table.contains(name)) table.entry(name) = pair[1] > 0 ? Value(pair[0] / pair[1]) : Value();
    if (name != "cross_entropy") continue;
    set_key(table, &Result::perplexity, pair[1] > 0 ? std::optional(std::exp(pair[0] / pair[1])) : std::nullopt);
    set_key(table, &Result::tokens, std::llround(pair[1]));
  }
  if (norms && !overflow) set_key(table, &Result::layers, norms->table());
  if (times_exchange) set_key(table, &Result::exchange_seconds, exchange[0].seconds_until(exchange[1]));
  if (!finite) set_key(table, &Result::skipped, true);
  return table;
}

}  // namespace flowrun::train
