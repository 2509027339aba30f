// How often something happens, or how long it lasts: "200 steps", "5 epochs", "10 min".
#pragma once

#include <cmath>
#include <cstdint>
#include <flowrun/value.hpp>
#include <string>

namespace flowrun {

struct Interval {
  enum class Unit : std::uint8_t { steps, epochs, seconds };

  double count = 0;
  Unit unit = Unit::steps;

  // Not for seconds.
  std::int64_t steps(std::int64_t steps_per_epoch) const {
    return std::llround(unit == Unit::epochs ? count * double(steps_per_epoch) : count);
  }

  // As a graph writes it, rounded up.
  std::string text() const {
    return std::to_string(std::llround(std::ceil(count))) + (unit == Unit::steps    ? " steps"
                                                             : unit == Unit::epochs ? " epochs"
                                                                                    : " s");
  }
};

// Says when an interval has passed again. Steps and epochs count from the start of the run, across restarts.
class Metronome {
 public:
  Metronome() = default;
  explicit Metronome(Interval interval) : interval_(interval) {}

  // `progress` is what an evaluator's `due` gets, or a report's attributes. Ask once per step.
  bool due(const Value& progress) {
    if (interval_.unit != Interval::Unit::seconds) {
      const std::int64_t period = interval_.steps(progress["steps_per_epoch"].integer());
      return period <= 1 || progress["step"].integer() % period == 0;
    }
    const double now = progress["seconds"].real();
    if (now - last_ < interval_.count) return false;
    last_ = now;
    return true;
  }

 private:
  Interval interval_;
  double last_ = 0;
};

}  // namespace flowrun
