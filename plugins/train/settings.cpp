#include "plugins/train/settings.hpp"

namespace flowrun::train {

void Settings::describe_recipe(Schema& schema) {
  schema.param("weights_key", weights_key,
               "The entry to take of a training checkpoint, such as model_ema. If empty, the model's own weights.");
  schema
      .param("min_loaded", min_loaded,
             "`weights` is refused unless it sets this share of the backbone, in tensors and in values.")
      .between(0, 1)
      .operational();
  schema.param("freeze", freeze,
               "Name patterns of parameters that stay as they are, and their BatchNorm statistics too. One that "
               "starts with ! excepts.");
  schema.param("schedule", schedule, "How the learning rate changes.");
  schema.param("clip_norm", clip_norm, "Scale the gradients down to this joint L2 norm.").above(0);
  schema.param("clip_value", clip_value, "Clamp each gradient to plus or minus this.").above(0);
  schema
      .param("ema", ema,
             "Keep a moving average of the weights with this decay, such as 0.999. It is what is evaluated, applied "
             "and exported. 0 keeps none.")
      .between(0, 0.9999999);
  schema.param("accumulate", accumulate, "Compute each batch in that many parts, to save memory. It is still one step.")
      .between(1, 4096)
      .operational();
  schema
      .param(
          "skip_non_finite", skip_non_finite,
          "How many steps in a row may be skipped for a loss or gradient that is not finite. One more stops the run.")
      .between(0, 1e12)
      .operational();
  schema
      .param("precision", precision,
             "With `bf16` or `fp16`, convolutions and matrix products keep 3 digits, as under PyTorch's autocast. "
             "Weights stay float32. `fp16` scales the loss, and is for GPUs before compute capability 8.0.")
      .one_of({"float32", "bf16", "fp16"});
  schema
      .param("tf32", tf32,
             "On a GPU, float32 convolutions round their inputs to 3 digits, and run several times as fast.")
      .operational();
  schema.param("tf32_matmul", tf32_matmul, "The same for float32 matrix products.").operational();
  schema.param("autotune", autotune, "On a GPU, cuDNN times its algorithms for each new shape, and keeps the fastest.")
      .operational();
  schema
      .param("deterministic", deterministic,
             "On a GPU, use only algorithms that give the same bits every time. It turns `autotune` off.")
      .operational();
}

}  // namespace flowrun::train
