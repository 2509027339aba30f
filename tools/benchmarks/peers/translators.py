"""flowrun's translators from PyTorch's own modules, with the same tensor names."""

import math

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

END = 1


def with_ends(padded: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """From a dumped field: the tokens, padded with the end, and where there is one."""
    lengths = (padded >= 0).sum(1) + 1
    tokens = functional.pad(padded, (0, 1), value=-1)[:, : int(lengths.max())]
    return tokens.masked_fill(tokens < 0, END), torch.arange(tokens.size(1)) < lengths[:, None]


class Output(nn.Module):  # type: ignore[misc]
    def __init__(self, words: int, width: int, tied: bool) -> None:
        super().__init__()
        self.weight = None if tied else nn.Parameter(torch.empty(words, width).uniform_(-0.1, 0.1))
        self.bias = nn.Parameter(torch.zeros(words))


class Translator(nn.Module):  # type: ignore[misc]
    """Called with a batch, it returns the sum of the losses and the number of tokens."""

    def __init__(self, words: tuple[int, int], width: int, tied: bool, dropout: float) -> None:
        super().__init__()
        self.source_embedding, self.target_embedding = (
            nn.Embedding(size, width, _weight=torch.empty(size, width).uniform_(-0.1, 0.1)) for size in words
        )
        self.output = Output(words[1], width, tied)
        self.drop = nn.Dropout(dropout)
        self.smoothing, self.negatives = 0.0, 0
        self.shared_random = torch.Generator().manual_seed(0)

    def features(self, source: torch.Tensor, mask: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def rows(self, table: torch.Tensor, indexes: torch.Tensor) -> torch.Tensor:
        return functional.embedding(indexes, table, sparse=self.source_embedding.sparse)

    def all_features(self, source: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
        tokens, mask = with_ends(source)
        return self.features(
            self.rows(self.source_embedding.weight, tokens), mask, self.rows(self.target_embedding.weight, inputs)
        )

    def output_weight(self) -> torch.Tensor:
        return (
            getattr(self, "output_table", self.target_embedding).weight
            if self.output.weight is None
            else self.output.weight
        )

    def logits(self, features: torch.Tensor) -> torch.Tensor:
        return functional.linear(features, self.output_weight(), self.output.bias)

    def forward(self, source: torch.Tensor, target: torch.Tensor) -> tuple[torch.Tensor, int]:
        tokens, mask = with_ends(target)
        features, wanted = self.all_features(source, tokens.roll(1, 1))[mask], tokens[mask]
        if self.negatives:
            return self.sampled_loss(features, wanted), len(wanted)
        loss = functional.cross_entropy(self.logits(features), wanted, reduction="sum", label_smoothing=self.smoothing)
        return loss, len(wanted)

    def sampled_loss(self, features: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
        words = len(self.output.bias)
        chances = (1 / torch.arange(1, words + 1)).log1p() / math.log(words + 1)
        drawn = torch.multinomial(chances, self.negatives, generator=self.shared_random)
        both = torch.cat([drawn, wanted])
        weights, own_weights = self.rows(self.output_weight(), both).split([len(drawn), len(wanted)])
        biases, own_biases = self.output.bias[both].split([len(drawn), len(wanted)])
        others = functional.linear(features, weights, biases - (chances[drawn] * len(drawn)).clamp(max=1).log())
        own = (features * own_weights).sum(1) + own_biases
        others = others.masked_fill_(wanted[:, None] == drawn, -math.inf).logsumexp(1)
        return (torch.logaddexp(own, others) - own).sum()


class Lstm(Translator):
    def __init__(
        self, words: tuple[int, int], width: int, tied: bool, dropout: float, bidirectional: bool, layers: int = 2
    ) -> None:
        super().__init__(words, width, tied, dropout)
        each = width // 2 if bidirectional else width
        self.encoder = nn.LSTM(width, each, layers, batch_first=True, dropout=dropout, bidirectional=bidirectional)
        self.decoder = nn.LSTM(2 * width, width, layers)
        self.attention = nn.ModuleDict(
            {"key": nn.Linear(width, width, bias=False), "combine": nn.Linear(2 * width, width, bias=False)}
        )

    def features(self, source: torch.Tensor, mask: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        packed, last = self.encoder(
            pack_padded_sequence(self.drop(source), mask.sum(1), batch_first=True, enforce_sorted=False)
        )
        memory = pad_packed_sequence(packed, batch_first=True)[0]
        hiddens, cells = (
            state.unflatten(0, (self.decoder.num_layers, -1)).transpose(1, 2).flatten(2) for state in last
        )
        states = list(zip(hiddens, cells, strict=True))
        keys, padding = self.attention["key"](memory).transpose(1, 2), mask.float().log()[:, None]
        outputs = [torch.zeros_like(hiddens[0])]
        for embedded in self.drop(target).unbind(1):
            state = torch.cat([embedded, outputs[-1]], 1)
            for layer, weights in enumerate(self.decoder.all_weights):
                states[layer] = torch.lstm_cell(self.drop(state) if layer else state, states[layer], *weights)
                state = states[layer][0]
            context = torch.baddbmm(padding, state[:, None], keys).softmax(2).bmm(memory)[:, 0]
            outputs.append(self.drop(self.attention["combine"](torch.cat([context, state], 1)).tanh()))
        return torch.stack(outputs[1:], 1)


class Transformer(Translator):
    """As graphs/nmt_transformer.toml has it."""

    def __init__(self, words: tuple[int, int], dropout: float) -> None:
        width, layers = 256, 3
        super().__init__(words, width, True, dropout)
        shape = {"d_model": width, "nhead": 4, "dim_feedforward": 512, "batch_first": True, "norm_first": True}
        encodes, decodes = (
            nn.TransformerEncoderLayer(dropout=0, **shape),
            nn.TransformerDecoderLayer(dropout=0, **shape),
        )
        encodes.dropout1.p = encodes.dropout2.p = decodes.dropout1.p = decodes.dropout2.p = decodes.dropout3.p = dropout
        self.encoder = nn.TransformerEncoder(encodes, layers, nn.LayerNorm(width), enable_nested_tensor=False)
        self.decoder = nn.TransformerDecoder(decodes, layers, nn.LayerNorm(width))
        angles = torch.arange(512.0)[:, None] * 10000 ** (-torch.arange(0, width, 2) / width)
        self.places = torch.stack([angles.sin(), angles.cos()], 2).flatten(1)
        self.smoothing = 0.1

    def features(self, source: torch.Tensor, mask: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        source, target = (
            self.drop(torch.add(self.places[: side.size(1)], side, alpha=math.sqrt(side.size(2))))
            for side in (source, target)
        )
        causal = nn.Transformer.generate_square_subsequent_mask(target.size(1))
        memory = self.encoder(source, src_key_padding_mask=~mask)
        return self.decoder(target, memory, causal, memory_key_padding_mask=~mask, tgt_is_causal=True)
