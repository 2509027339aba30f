"""The process that holds one replica of `pytorch_trainer`. plugins/train/pytorch is the other side."""
