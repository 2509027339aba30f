// A task is a stage with `goals`, `add` and `finish`, followed by FLOWRUN_TASK_STAGE("name", Struct). It may also have
// `predict`, `draw`, `show`, `check`, `charts`, `badness`, and a static `display` and `recipe`. task.h says what each
// is for.
#pragma once

#include <flowrun/task.h>

#include <algorithm>
#include <cstring>
#include <flowrun/contracts/charts.hpp>
#include <flowrun/contracts/display.hpp>
#include <flowrun/contracts/recipe.hpp>
#include <flowrun/stage.hpp>

namespace flowrun {

using contract::Charts;
using contract::TaskDisplay;

// The model's task, for an evaluator or an interpreter. Where there is none, or it lacks a method, the answer is null.
class Task {
 public:
  Task() = default;
  explicit Task(std::pair<const flowrun_task*, void*> plugin) : instance_(plugin.second) {
    std::memcpy(&table_, plugin.first, std::min(plugin.first->size, sizeof table_));
  }
  explicit Task(const Setup& setup) {
    if (setup.run.contains(&contract::Run::task)) *this = Task(setup.node.child<flowrun_task>(FLOWRUN_TASK));
  }

  bool exists() const { return table_.size > 0; }
  bool predicts() const { return table_.predict != nullptr; }
  bool draws() const { return table_.draw != nullptr; }

  Value goals() const { return ask(table_.goals); }
  Value finish() const { return ask(table_.finish); }
  Value predict(const Sample& batch, std::int64_t row) const { return ask(table_.predict, batch.handle(), row); }
  Value show(const Sample& batch, std::int64_t row) const { return ask(table_.show, batch.handle(), row); }
  Value charts() const { return ask(table_.charts); }
  Value badness(const Sample& batch) const { return ask(table_.badness, batch.handle()); }

  void add(const Sample& batch) const {
    if (table_.add != nullptr) detail::check(table_.add(instance_, batch.handle()));
  }

  void draw(const Sample& batch, std::int64_t row, const Tensor& photo) const {
    const flowrun_tensor raw = photo.raw();
    if (draws()) detail::check(table_.draw(instance_, batch.handle(), row, &raw));
  }

 private:
  template <class Function, class... Arguments>
  Value ask(Function function, Arguments... arguments) const {
    Value answer;
    if (function != nullptr) detail::check(function(instance_, arguments..., answer.receiver()));
    return answer;
  }

  flowrun_task table_{};
  void* instance_ = nullptr;
};

namespace detail {

template <class T>
constexpr flowrun_task task_of() {
  flowrun_task task{};
  task.size = sizeof(flowrun_task);
  task.goals = [](void* self, flowrun_receiver goals) { return guard([&] { stage_of<T>(self).goals().send(goals); }); };
  task.add = [](void* self, flowrun_sample* batch) { return guard([&] { stage_of<T>(self).add(Sample(batch)); }); };
  task.finish = [](void* self, flowrun_receiver metrics) {
    return guard([&] { stage_of<T>(self).finish().send(metrics); });
  };
  if constexpr (requires { &T::predict; }) {
    task.predict = [](void* self, flowrun_sample* batch, std::int64_t row, flowrun_receiver prediction) {
      return guard([&] { stage_of<T>(self).predict(Sample(batch), row).send(prediction); });
    };
  }
  if constexpr (requires { &T::draw; }) {
    task.draw = [](void* self, flowrun_sample* batch, std::int64_t row, const flowrun_tensor* photo) {
      return guard([&] { stage_of<T>(self).draw(Sample(batch), row, Tensor::from(*photo)); });
    };
  }
  if constexpr (requires { &T::show; }) {
    task.show = [](void* self, flowrun_sample* batch, std::int64_t row, flowrun_receiver shown) {
      return guard([&] { stage_of<T>(self).show(Sample(batch), row).send(shown); });
    };
  }
  if constexpr (requires { &T::check; }) {
    task.check = [](void* self, flowrun_sample* sample) {
      return guard([&] { shared_stage_of<T>(self).check(Sample(sample)); });
    };
  }
  if constexpr (requires { &T::display; }) {
    task.display = [](flowrun_receiver display) { return guard([&] { to_value(T::display()).send(display); }); };
  }
  if constexpr (requires { some<T>().charts(); }) {
    task.charts = [](void* self, flowrun_receiver charts) {
      return guard([&] { to_value(stage_of<T>(self).charts()).send(charts); });
    };
  }
  if constexpr (requires { some<T>().badness(some<const Sample>()); }) {
    task.badness = [](void* self, flowrun_sample* batch, flowrun_receiver badness) {
      return guard([&] { Value::list(stage_of<T>(self).badness(Sample(batch))).send(badness); });
    };
  }
  if constexpr (requires { T::recipe(some<const contract::RecipeRequest>()); }) {
    task.recipe = [](const flowrun_value* request, flowrun_receiver recipe) {
      return guard([&] { to_value(T::recipe(from_value<contract::RecipeRequest>(Value(*request)))).send(recipe); });
    };
  }
  return task;
}

template <class T>
const void* find_task_ability(const char* id) {
  static constexpr flowrun_task task = task_of<T>();
  return std::string_view(id) == FLOWRUN_TASK ? &task : nullptr;
}

}  // namespace detail
}  // namespace flowrun

#define FLOWRUN_TASK_STAGE(name, Type) \
  FLOWRUN_DETAIL_ENTRY(name, Type, nullptr, ::flowrun::detail::find_task_ability<Type>)
