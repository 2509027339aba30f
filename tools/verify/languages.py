"""The translators against PyTorch's modules, their tokens against SentencePiece, and BLEU against sacreBLEU."""

import gzip
import json
import time
from pathlib import Path

import sacrebleu
import sentencepiece
import torch
from learning import BF16
from translators import END, Lstm, Transformer, Translator
from workshop import Workshop, distance, saved


def files(shop: Workshop, form: str, train: str, val: str) -> list[str]:
    return [
        f"{chain}_{side}={shop.data / 'multi30k' / form / name}.{language}.gz"
        for chain, name in (("train", train), ("val", val))
        for side, language in (("source", "de"), ("target", "en"))
    ]


def lines_of(file: Path) -> list[str]:
    return gzip.decompress(file.read_bytes()).decode().removesuffix("\n").split("\n")


def greedy(network: Translator, source: torch.Tensor) -> list[int]:
    tokens = [END]
    while len(tokens) <= 2 * int((source >= 0).sum()) + 10:
        token = int(network.logits(network.all_features(source[None], torch.tensor([tokens]))[0, -1]).argmax())
        if token == END:
            break
        tokens.append(token)
    return tokens[1:]


def translators(shop: Workshop) -> None:
    """After three steps without dropout, so that no bias is still zero."""
    for model in ("lstm", "transformer"):
        graph = f"nmt_{model}"
        sets = [
            *files(shop, "tokenized", "val", "test_2016_flickr"),
            "train.trainer.model.dropout=0",
            "train.trainer.model.bleu=false",
            "train.trainer.clip_norm=1e9",
            "train.batcher={stage='batcher', size=24, bucket=false}",
            "train.trainer.schedule={type='constant'}",
            "train.trainer.optimizer={type='sgd', learning_rate=0.1}",
            "train.checkpointer.keep=5",
        ]
        run, _ = shop.train(graph, sets, "--stop-after", "3")
        before = saved(run, "model")
        words = (len(before["source_embedding.weight"]), len(before["target_embedding.weight"]))
        network = Lstm(words, 256, True, 0, True) if model == "lstm" else Transformer(words, 0)
        network.smoothing = 0.1
        network.load_state_dict(before)
        batch = shop.batches(f"builtin:{graph}", sets, 4)[3]

        lines = lines_of(shop.data / "multi30k" / "tokenized" / "val.de.gz")
        sample = shop.new_folder() / "sample"
        sample.write_text("\n".join(lines[:6]))
        sources = shop.batches(f"builtin:{graph}", [*sets, "train.text_reader.shuffle=false"], 1)[0]["source"]
        with torch.no_grad():
            unequal = sum(
                line["tokens"] != greedy(network, source)
                for line, source in zip(
                    shop.predict(run, sample, "--raw", "--checkpoint", "last"), sources, strict=False
                )
            )
        shop.at_most(f"{model}, of 6 greedy searches, those that PyTorch makes otherwise", unequal, 0)

        total, count = network(batch["source"], batch["target"])
        (total / count).backward()
        shop.lines(f"builtin:{graph}", "--out", run, "--stop-after", "4", sets=sets)
        loss = json.loads((run / "metrics.jsonl").read_text().splitlines()[3])["loss"]
        shop.at_most(f"{model}, the relative difference of the loss", abs(loss * count / total.item() - 1), 1e-5)
        ours = {name: (before[name] - after) / 0.1 for name, after in saved(run, "model").items()}
        theirs = {name: tensor.grad for name, tensor in network.named_parameters()}
        shop.at_most(f"{model}, that of the gradients", distance(ours, theirs), 1e-3)


def test_scores(shop: Workshop, run: Path, form: str, sets: list[str]) -> dict[str, float]:
    stem = shop.data / "multi30k" / form / "test_2016_flickr"
    test = [f"val_source={stem}.de.gz", f"val_target={stem}.en.gz"]
    return dict(json.loads(shop.lines("eval", run, "--json", sets=[*test, *sets]))["metrics"]["val"])


def compare_bleu(shop: Workshop, run: Path, form: str) -> float:
    """In float32, since `eval` and `predict` make different batches, and bf16 rounds by the batch."""
    stem, sets = shop.data / "multi30k" / form / "test_2016_flickr", ["train.trainer.precision=float32"]
    ours = test_scores(shop, run, form, sets)
    found = shop.lines("predict", run, f"{stem}.de.gz", "--text", sets=sets).removesuffix("\n").split("\n")
    for key, tokenizer in (("bleu", "13a"), ("bleu_tokenized", "none")):
        theirs = sacrebleu.corpus_bleu(found, [lines_of(Path(f"{stem}.en.gz"))], tokenize=tokenizer, force=True).score
        shop.at_most(f"{form} text, {key} of {ours[key]:.2f}, from sacreBLEU's", abs(ours[key] - theirs), 0.01)
    return ours["bleu_tokenized"]


def bleu(shop: Workshop) -> None:
    """Of a small model after a short training."""
    small = [f"train.trainer.model.{key}" for key in ("width=64", "layers=1", "feedforward=128", "dropout=0")]
    short = ["run.steps=200", "train.trainer.optimizer.learning_rate=0.01", "train.trainer.schedule.warmup=40 steps"]
    for form, tokenizer in (("tokenized", "words"), ("raw", "bpe")):
        sets = [*files(shop, form, "train", "val"), *small, *short, f"tokenizer={tokenizer}", "vocabulary_size=1500"]
        run, _ = shop.train("nmt_transformer", sets)
        shop.at_least(f"{form} text, a BLEU that is worth comparing", compare_bleu(shop, run, form), 3)
    pieces = sentencepiece.SentencePieceProcessor(str(run / "checkpoints" / "last" / "attachments" / "source.model"))
    lines = lines_of(shop.data / "multi30k" / "raw" / "val.de.gz")
    whole = f"val.batcher={{stage='batcher', size={len(lines)}, bucket=false}}"
    rows = shop.batches("builtin:nmt_transformer", [*sets, whole], 1, "val")[0]["source"]
    unequal = sum(row[row >= 0].tolist() != pieces.encode(line) for row, line in zip(rows, lines, strict=True))
    shop.at_most(f"of {len(lines)} lines, those that SentencePiece cuts otherwise", unequal, 0)


def multi30k(shop: Workshop, model: str, least: float) -> None:
    began = time.monotonic()
    run, summary = shop.train(f"nmt_{model}", [*files(shop, "tokenized", "train", "val"), *BF16])
    best = summary["best"]["step"]
    print(f"{model}: {time.monotonic() - began:.0f} s on {summary['threads']} threads; the best step is {best}")
    for beam in (1, 5):
        score = test_scores(shop, run, "tokenized", [f"beam={beam}"])["bleu_tokenized"]
        shop.at_least(f"{model}, BLEU with a beam of {beam}", score, least)
    compare_bleu(shop, run, "tokenized")
