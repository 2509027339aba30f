// For models and trainers, which share LibTorch's C++ types. It is the only header of the SDK that needs LibTorch.
//
// A model is a stage with `std::shared_ptr<Network> build(TrainerServices&) const`, followed by
// FLOWRUN_TORCH_STAGE("name", Struct).
#pragma once

#include <torch/nn/module.h>
#include <torch/version.h>

#include <flowrun/stage.hpp>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace flowrun {

// The fields of a batch, by name.
using Tensors = std::map<std::string, at::Tensor>;

// Sums over a replica's slice. The trainer divides by the count over all replicas, so that any number of them compute
// the step that one would.
struct Loss {
  // Something else to log, whose sum is likewise divided by its count.
  struct Figure {
    at::Tensor sum;
    at::Tensor count;
  };

  at::Tensor sum;
  at::Tensor count;
  std::vector<Figure> figures;  // one for each of Network::figure_names
};

struct Prediction {
  Loss loss;        // undefined if the batch has no targets, as under `flowrun predict`
  Tensors outputs;  // each [B, ...]; the evaluator finds them in the batch
};

// Copies from main memory without waiting for the device.
inline at::Tensor send_to(const at::Tensor& tensor, at::Device device) {
  return tensor.device() == device ? tensor : tensor.contiguous().pin_memory().to(device, /*non_blocking=*/true);
}

struct BatchNormState {
  at::Tensor weight, bias, running_mean, running_var, num_batches_tracked;
  double momentum = 0.1;
  double epsilon = 1e-5;
};

// What a trainer does so that a step does not depend on the number of replicas, or on a restart. It outlives the
// network.
class TrainerServices {
 public:
  virtual ~TrainerServices() = default;

  virtual at::Tensor batch_norm(const at::Tensor& input, const BatchNormState& state, bool training, bool relu) = 0;

  // It acts in `loss`, and not in `predict`. The first axis is the samples, and only the second may be padded. What is
  // dropped depends on the seed, the step, the sample's key and `name`, so give each call a name of its own.
  virtual at::Tensor dropout(const at::Tensor& input, double rate, std::string_view name) = 0;

  // As at::embedding, with the `indexes` in main memory. If the model lists the parameter `table` in the stream's
  // `sparse_parameters` and uses it in no other way, its gradient is exchanged and applied as rows.
  virtual at::Tensor rows(const at::Tensor& table, const at::Tensor& indexes) = 0;

  // The same draws in every replica, and new ones in every step.
  virtual Random shared_random(std::string_view name) const = 0;
};

// Use this in place of torch::nn::BatchNorm2d, whose statistics would depend on the number of replicas. Its tensors
// have PyTorch's names. With `relu` it applies one, in the same pass over memory.
class BatchNorm : public torch::nn::Module {
 public:
  BatchNorm(TrainerServices& services, std::int64_t channels, bool relu = false) : services_(&services), relu_(relu) {
    state_.weight = register_parameter("weight", torch::ones({channels}));
    state_.bias = register_parameter("bias", torch::zeros({channels}));
    state_.running_mean = register_buffer("running_mean", torch::zeros({channels}));
    state_.running_var = register_buffer("running_var", torch::ones({channels}));
    state_.num_batches_tracked = register_buffer("num_batches_tracked", torch::zeros({}, torch::kInt64));
  }

  at::Tensor forward(const at::Tensor& input) { return services_->batch_norm(input, state_, is_training(), relu_); }

 private:
  TrainerServices* services_;
  BatchNormState state_;
  bool relu_;
};

// A tensor whose first axis has `groups` times a row for each class, each time after `leading` rows of no class.
struct ClassRows {
  std::string name;
  std::int64_t groups = 1;
  std::int64_t leading = 0;
};

// One per replica, used by that replica's thread alone. It is built on the CPU, and the trainer moves its parameters
// and buffers to the device that its batches are on. Asking for a number there, with item() say, makes the device idle.
class Network : public torch::nn::Module {
 public:
  virtual Loss loss(const Tensors& batch) = 0;
  virtual Prediction predict(const Tensors& batch) = 0;

  // Any small valid batch. A replica with no sample runs it, to take part in the exchanges; it enters no result.
  // A network without flowrun::BatchNorm needs none.
  virtual Tensors dummy_batch() const { return {}; }

  virtual std::vector<std::string> figure_names() const { return {}; }

  // For pretrained weights: a tensor under another library's name, in this network's name and shape.
  virtual std::pair<std::string, at::Tensor> adopt(const std::string& name, const at::Tensor& tensor) const {
    return {name, tensor};
  }

  // Likewise: the tensors whose rows are matched by class name.
  virtual std::vector<ClassRows> class_rows() const { return {}; }
};

struct ModelAbility {
  std::size_t size;
  flowrun_status (*build)(void* instance, TrainerServices* services, std::shared_ptr<Network>* network);
};

namespace detail {

template <class T>
inline constexpr ModelAbility model_of{sizeof(ModelAbility),
                                       [](void* self, TrainerServices* services, std::shared_ptr<Network>* network) {
                                         return guard([&] { *network = shared_stage_of<T>(self).build(*services); });
                                       }};

template <class T>
const void* find_torch_ability(const char* id) {
  if constexpr (requires { some<T>().build(some<TrainerServices>()); }) {
    if (std::string_view(id) == FLOWRUN_MODEL) return &model_of<T>;
  }
  return find_ability<T>(id);
}

}  // namespace detail
}  // namespace flowrun

// Everything that the layout of the shared types depends on. The first number goes up when a class above changes.
#define FLOWRUN_TORCH_FINGERPRINT \
  "model interface 1, LibTorch " TORCH_VERSION ", C++11 ABI " C10_STRINGIZE(_GLIBCXX_USE_CXX11_ABI)

#define FLOWRUN_TORCH_STAGE(name, Type) \
  FLOWRUN_DETAIL_ENTRY(name, Type, FLOWRUN_TORCH_FINGERPRINT, ::flowrun::detail::find_torch_ability<Type>)
