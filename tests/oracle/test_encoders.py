"""Embedders, rerankers and their tokenizers against transformers, on tiny random checkpoints."""

import base64
import io
import json
import os
import random
import shutil
import subprocess

import numpy
import openai
import pytest
import sentencepiece
import torch
import transformers
from safetensors.torch import load_file, save_file
from served import Served
from synthetic import write_checkpoint
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors

PROSE = [
    "Call me Ishmael. Some years ago, never mind how long precisely, I thought I would sail about a little.",
    "The whale's 3 spouts (seen at 10:45) cost $12.50; café, naïve, Über!",
    "黑夜里，船长看见了白色的鲸鱼。它在哪里？",
]
ODD = [
    "",
    " \t\n",
    "  two  spaces\r\nand\u00a0others\u3000too\u2028\u0085. ",
    "İSTANBUL ΟΔΟΣ ǅ ẞ ﬁne ＦＵＬＬ ½ ™ ｶﾞ",
    "e\u0301 a\u0323\u0307 \u0301 한국어 \u1112\u1161\u11ab ｅ\u0301",
    "zero\u200bwidth\u00adsoft\x07bell\x7f\ufffd\ue000 \U000e0001",
    "👩\u200d👩\u200d👧 🇩🇪🇫🇷 \U00020000\U0002b820 whale🐳🐳whale",
    '▁marked▁▁words ▁ ##ing "quoted" back\\slash',
    "a" * 100 + " " + "a" * 101,
]
SPECIAL = {"bert": ["[PAD]", "[UNK]", "[CLS]", "[SEP]"], "xlm-roberta": ["<s>", "<pad>", "</s>", "<unk>"]}
LENGTH = 300  # More than a page.
MODULE = "sentence_transformers.models."


def word_pieces():
    letters = sorted(
        set("".join(PROSE) + "".join(PROSE).lower() + 'iοδσς\u0307\u1112\u1161\u11ab"\\#') - {" "}
    )
    words = ["whale", "the", "sail", "cafe", "##ing", "##ale", "##aa", "query", "passage"]
    pieces = [*SPECIAL["bert"], *letters, *(f"##{letter}" for letter in letters), *words]
    tokenizer = Tokenizer(models.WordPiece({piece: i for i, piece in enumerate(pieces)}, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.TemplateProcessing(
        "[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1", [("[CLS]", 2), ("[SEP]", 3)]
    )
    tokenizer.add_special_tokens(SPECIAL["bert"])
    return tokenizer


def charsmap(model):
    """Field 2 of field 3 of a SentencePiece model. Both are strings, as are all the fields before them."""

    def field(message, wanted):
        stream = io.BytesIO(message)
        while True:
            number, size, shift = stream.read(1)[0] >> 3, 0, 0
            while (byte := stream.read(1)[0]) & 0x80:
                size, shift = size | (byte & 0x7F) << shift, shift + 7
            value = stream.read(size | byte << shift)
            if number == wanted:
                return value

    return field(field(model, 3), 2)


def unigram():
    file = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*PROSE * 3, "<s> </s> <pad> query: passage:", ODD[3], ODD[4]]),
        model_writer=file,
        vocab_size=200,
        hard_vocab_limit=False,
        character_coverage=1,
        num_threads=1,
        minloglevel=2,
    )
    trained = sentencepiece.SentencePieceProcessor(model_proto=file.getvalue())
    pieces = [(trained.id_to_piece(i), trained.get_score(i)) for i in range(3, len(trained))]
    tokenizer = Tokenizer(models.Unigram([(piece, 0) for piece in SPECIAL["xlm-roberta"]] + pieces, 3))
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Precompiled(charsmap(file.getvalue())), normalizers.Replace(Regex(" {2,}"), " ")]
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    tokenizer.add_special_tokens(SPECIAL["xlm-roberta"])
    return tokenizer


def edit(file, **changes):
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps((json.loads(file.read_text()) if file.exists() else {}) | changes))


def modules(*kinds):
    return json.dumps(
        [{"type": MODULE + kind, "path": f"{i}_{kind}" * (i > 0)} for i, kind in enumerate(kinds)]
    )


class Encoder:
    """A checkpoint's folder, as transformers runs it and as encode_probe.cpp does."""

    def __init__(self, probe, env, folder, tokenizer, family, head, dtype=torch.float32, **settings):
        self.probe, self.env, self.folder, self.head = probe, env, folder, head
        self.tokenizer = Tokenizer.from_str(tokenizer.to_str())
        self.save_tokenizer()
        sizes = {"hidden_size": 48, "num_attention_heads": 2, "num_hidden_layers": 2, "intermediate_size": 80}
        config = transformers.AutoConfig.for_model(
            family,
            vocab_size=tokenizer.get_vocab_size(),
            max_position_embeddings=LENGTH + 2 * (family != "bert"),
            type_vocab_size=2 if family == "bert" else 1,
            num_labels=1,
            **sizes | settings,
        )
        torch.manual_seed(0)
        kind = transformers.AutoModelForSequenceClassification if head == "rerank" else transformers.AutoModel
        self.network = kind.from_config(config).eval()
        for name, tensor in self.network.named_parameters():
            tensor.data.normal_(float(name.endswith("LayerNorm.weight")), 0.2)
        self.network.to(dtype).save_pretrained(folder)
        self.network.float()
        if head != "rerank":
            (folder / "modules.json").write_text(modules("Transformer", "Pooling"))
            flags = {"pooling_mode_cls_token": head == "cls", "pooling_mode_mean_tokens": head == "mean"}
            edit(folder / "1_Pooling/config.json", **flags)

    def save_tokenizer(self):
        self.folder.mkdir(exist_ok=True)
        self.tokenizer.save(str(self.folder / "tokenizer.json"))
        self.tokenizer.enable_truncation(LENGTH)

    def run(self, mode, texts, *options, status=0):
        data = b"".join((text if isinstance(text, bytes) else text.encode()) + b"\0" for text in texts)
        command = [self.probe, self.folder, mode, *options]
        result = subprocess.run(command, input=data, capture_output=True, env=self.env, timeout=120)
        assert result.returncode == status, result.stderr
        return result.stderr.decode() if status else result.stdout

    def error(self):
        message = self.run("passage", ["whale"], status=1)
        assert len(message.splitlines()) <= 2
        return message

    def ids(self, texts, mode="tokens"):
        values = iter(numpy.frombuffer(self.run(mode, texts), numpy.int32).tolist())
        return [[next(values) for _ in range(count)] for count in values]

    def ours(self, texts, *options, mode="passage"):
        if self.head == "rerank":
            mode, texts = "pair", [part for text in texts for part in ["Which whale?", text]]
        return numpy.frombuffer(self.run(mode, texts, *options), numpy.float32)

    def theirs(self, texts):
        results = []
        for text in texts:
            encoding = self.tokenizer.encode(*["Which whale?"] * (self.head == "rerank"), text)
            output = self.network(
                torch.tensor([encoding.ids]), token_type_ids=torch.tensor([encoding.type_ids])
            )
            if self.head == "rerank":
                results.append(output.logits[0])
            else:
                rows = output.last_hidden_state[0]
                results.append(
                    torch.nn.functional.normalize(rows[0] if self.head == "cls" else rows.mean(0), dim=0)
                )
        return torch.cat(results).numpy()


@pytest.fixture(scope="module")
def tokenizers():
    return {"bert": word_pieces(), "xlm-roberta": unigram()}


@pytest.fixture
def make(build_dir, emulated_gpu, tmp_path, tokenizers):
    def make(family="bert", head="mean", name="encoder", **settings):
        probe = build_dir / "tests/oracle/encode_probe"
        env = os.environ | emulated_gpu
        return Encoder(probe, env, tmp_path / name, tokenizers[family], family, head, **settings)

    return make


@pytest.mark.parametrize(
    ("family", "head", "settings"),
    [
        ("bert", "mean", {}),
        ("bert", "cls", {"hidden_act": "gelu_new", "dtype": torch.float16}),
        ("bert", "rerank", {"layer_norm_eps": 0.1}),
        ("xlm-roberta", "mean", {"num_hidden_layers": 1}),
        ("xlm-roberta", "cls", {"dtype": torch.bfloat16, "hidden_size": 64}),
        ("xlm-roberta", "rerank", {}),
    ],
)
def test_results(make, family, head, settings):
    encoder = make(family, head, **settings)
    texts = [" ".join(PROSE * 9), "", *PROSE, "whale"]
    expected = encoder.theirs(texts)
    scale = 10 if head == "rerank" else 1  # A logit is that much larger than an element of a unit vector.
    assert encoder.ours(texts, "cpu", "f32") == pytest.approx(expected, abs=3e-4 * scale)
    assert encoder.ours(texts) == pytest.approx(expected, abs=2e-2 * scale)
    # The emulator is slow, so only one model gives it the long text.
    short = texts if (family, head) == ("xlm-roberta", "mean") else texts[-3:]
    assert encoder.ours(short, "cuda") == pytest.approx(encoder.theirs(short), abs=2e-3 * scale)


@pytest.mark.parametrize("head", ["mean", "cls", "rerank"])
def test_a_result_depends_on_neither_its_neighbours_nor_the_threads(make, head):
    encoder = make("xlm-roberta", head)
    texts = [*PROSE, " ".join(PROSE * 9), *ODD, *["a"] * 100]
    together = encoder.ours(texts).reshape(len(texts), -1)
    assert (encoder.ours(texts[::-1], "cpu", "fastest", "3").reshape(len(texts), -1)[::-1] == together).all()
    assert (encoder.ours(texts[1:2], "cpu", "fastest", "1") == together[1]).all()
    assert not encoder.ours([]).size


@pytest.mark.parametrize(
    ("family", "steps"),
    [
        ("bert", {}),
        ("bert", {"normalizer": normalizers.BertNormalizer(lowercase=False)}),
        ("bert", {"normalizer": normalizers.BertNormalizer(False, False, False)}),
        ("bert", {"post_processor": processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))}),
        ("xlm-roberta", {}),
        ("xlm-roberta", {"normalizer": normalizers.Strip(left=False)}),
        (
            "xlm-roberta",
            {
                "pre_tokenizer": pre_tokenizers.Sequence(
                    [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
                )
            },
        ),
    ],
)
def test_ids(make, family, steps):
    encoder = make(family)
    for name, step in steps.items():
        setattr(encoder.tokenizer, name, step)
    encoder.save_tokenizer()
    chance = random.Random(0)
    letters = "".join(PROSE + ODD[:-1])
    texts = PROSE + ODD + ["".join(chance.choices(letters, k=chance.randrange(40))) for _ in range(300)]
    assert encoder.ids(texts) == [encoder.tokenizer.encode(text.strip()).ids for text in texts]

    sizes = [(0, 0), (3, 5), (5, 400), (400, 5), (160, 170), (170, 160), (160, 160), (148, 200), (400, 350)]
    pairs = [("a " * (first - 1) + "a", "e " * (second - 1) + "e") for first, second in sizes]
    expected = [encoder.tokenizer.encode(*pair).ids for pair in pairs]
    assert encoder.ids([text for pair in pairs for text in pair], "pair-tokens") == expected

    edit(encoder.folder / "tokenizer.json")  # On one line, and with every character escaped.
    assert encoder.ids(PROSE) == [encoder.tokenizer.encode(text).ids for text in PROSE]


@pytest.mark.parametrize("family", SPECIAL)
def test_hostile_text(make, family):
    encoder = make(family)
    unknown = 1 if family == "bert" else 3
    for ids in encoder.ids([" ".join(SPECIAL[family]), "".join(SPECIAL[family]), "＜s＞"]):
        assert {token for token in ids[1:-1] if token < 4} <= {unknown}
    assert encoder.ids([b"wh\xffale \xe4\xb8"]) == encoder.ids(["wh\ufffdale \ufffd"])
    # In quadratic time, any of these would outlast the probe's limit.
    huge = ["whale" * 200_000, "a" + "\u0323\u0301" * 200_000, "🇩" * 200_000, "a" + " " * 1_000_000 + "a"]
    assert all(2 < len(ids) <= LENGTH for ids in encoder.ids(huge))


def test_prefixes_and_length(make):
    def check(encoder, query, passage):
        for mode, prefix in {"query": query, "passage": passage}.items():
            expected = encoder.theirs([prefix + PROSE[0]])
            assert encoder.ours(PROSE[:1], "cpu", "f32", mode=mode) == pytest.approx(expected, abs=3e-4)

    check(make(name="base5"), "", "")
    encoder = make(name="tiny-e5-v2")
    check(encoder, "query: ", "passage: ")
    edit(encoder.folder / "config_sentence_transformers.json", prompts={"query": "sail ", "document": "the "})
    edit(encoder.folder / "sentence_bert_config.json", max_seq_length=20)
    edit(encoder.folder / "1_Pooling/config.json", pooling_mode="cls")
    encoder.tokenizer.enable_truncation(20)
    encoder.head = "cls"
    check(encoder, "sail ", "the ")
    edit(encoder.folder / "1_Pooling/config.json", include_prompt=False)
    assert "include_prompt is false" in encoder.error()


def test_identity(make, tmp_path):
    encoder = make("xlm-roberta")
    seen = [encoder.run("identity", [])]
    encoder.folder = shutil.copytree(encoder.folder, tmp_path / "copy")
    assert encoder.run("identity", []) == seen[0]
    model = json.loads((encoder.folder / "tokenizer.json").read_text())["model"]
    for file, changes in [
        ("config.json", {"layer_norm_eps": 0.1}),
        ("1_Pooling/config.json", {"pooling_mode": "cls"}),
        ("config_sentence_transformers.json", {"prompts": {"passage": "a"}}),
        ("tokenizer.json", {"model": model | {"vocab": [*model["vocab"][:-1], ["new", -1]]}}),
        ("tokenizer.json", {"model": model | {"vocab": [*model["vocab"][:-1], ["other", -1]]}}),
        ("tokenizer.json", {"model": model | {"vocab": [*model["vocab"][:-1], ["other", -2]]}}),
    ]:
        edit(encoder.folder / file, **changes)
        seen.append(encoder.run("identity", []))
    weights = encoder.folder / "model.safetensors"
    save_file({name: tensor * 2 for name, tensor in load_file(weights).items()}, weights)
    seen.append(encoder.run("identity", []))
    assert len(set(seen)) == len(seen)


def test_refusals(make):
    encoder = make()
    tokenizer = (encoder.folder / "tokenizer.json").read_text()
    model = json.loads(tokenizer)["model"]
    short_map = base64.b64encode(b"\x08\0\0\0\0\0\0\0").decode()
    config = {
        "model_type": "mpnet",
        "architectures": ["BertForTokenClassification"],
        "position_embedding_type": "relative_key",
        "hidden_act": "relu",
        "is_decoder": True,
        "num_attention_heads": 5,
        "num_hidden_layers": 0,
        "auto_map": {"AutoModel": "own.Model"},
        "quantization_config": {"quant_method": "awq"},
    }
    classifier = {"architectures": ["BertForSequenceClassification"]}
    for name, change, message in [
        *(("config.json", {key: value}, f"{key} is") for key, value in config.items()),
        ("config.json", classifier | {"id2label": {"0": "no", "1": "yes"}}, "one label"),
        ("config.json", classifier, "classifier.weight: expected [1, 48]"),
        ("config.json", {"intermediate_size": 64}, "expected [64, 48], found [80, 48]"),
        ("config.json", {"vocab_size": 10}, "vocab_size is 10"),
        ("config.json", {"type_vocab_size": 1}, "two token types"),
        ("sentence_bert_config.json", {"max_seq_length": 3}, "length is 3"),
        ("tokenizer_config.json", {"truncation_side": "left"}, "truncation_side"),
        ("config_sentence_transformers.json", {"truncate_dim": 8}, "truncate_dim"),
        ("1_Pooling/config.json", {"pooling_mode_max_tokens": True}, "pooling_mode_max_tokens"),
        ("1_Pooling/config.json", {"pooling_mode_cls_token": True}, "the mean alone"),
        ("1_Pooling/config.json", {"pooling_mode": "lasttoken"}, "pooling_mode is"),
        ("modules.json", modules("Transformer", "Pooling", "Dense"), "Pooling, Dense"),
        ("modules.json", "[3]", "malformed"),
        ("modules.json", modules("Transformer", "Pooling").replace("1_", "../"), "not the name of a file"),
        ("tokenizer.json", "", "cut off"),
        ("tokenizer.json", tokenizer[:-200], "damaged"),
        ("tokenizer.json", {"model": model | {"type": "BPE"}}, '"BPE"'),
        ("tokenizer.json", {"model": model | {"type": "Unigram"}}, "no Unigram vocabulary"),
        ("tokenizer.json", {"model": model | {"vocab": {"a": 0, "b": 0}}}, "two pieces"),
        ("tokenizer.json", {"model": model | {"vocab": {"a": 1 << 30}}}, "out of range"),
        ("tokenizer.json", {"model": model | {"vocab": {"a": 0}}}, "lacks"),
        ("tokenizer.json", {"model": {"vocab": [["a", 0]], "unk_id": -1}}, "out of range"),
        ("tokenizer.json", {"added_tokens": [{"content": "new"}]}, "ordinary added token"),
        ("tokenizer.json", {"normalizer": {"type": "NFKC"}}, "NFKC"),
        (
            "tokenizer.json",
            {"normalizer": {"type": "Precompiled", "precompiled_charsmap": short_map}},
            "cut off",
        ),
        ("tokenizer.json", {"pre_tokenizer": {"type": "ByteLevel"}}, "ByteLevel"),
        ("tokenizer.json", {"post_processor": None}, "post-processor"),
    ]:
        file = encoder.folder / name
        before = file.read_text() if file.exists() else "{}"
        if isinstance(change, str):
            file.write_text(change)
        else:
            edit(file, **change)
        assert message in encoder.error(), (name, change)
        file.write_text(before)

    weights = encoder.folder / "model.safetensors"
    save_file({name: tensor * torch.nan for name, tensor in load_file(weights).items()}, weights)
    assert "not finite" in encoder.error()
    os.truncate(weights, weights.stat().st_size - 1)
    assert "cut off" in encoder.error()


@pytest.fixture
def served(make, longreach, tmp_path):
    """A server, its embedder and its reranker."""
    embedder, reranker = make(name="embedder"), make(head="rerank", name="reranker")
    write_checkpoint(tmp_path)
    options = ["--embedder", embedder.folder, "--reranker", reranker.folder, "--threads", "1"]
    return Served(longreach, tmp_path, *options), embedder, reranker


def test_the_server_gives_embeddings(served):
    server, embedder, _ = served

    def embed(texts, model="text-embedding-3-small", **fields):
        reply = server.client.embeddings.create(model=model, input=texts, **fields)
        assert (reply.model, [one.index for one in reply.data]) == (
            str(embedder.folder),
            [*range(len(reply.data))],
        )
        return numpy.concatenate([one.embedding for one in reply.data]), reply.usage.prompt_tokens

    vectors, tokens = embed(PROSE)  # The client asks for base64.
    assert vectors == pytest.approx(embedder.theirs(PROSE), abs=2e-2)
    assert tokens == sum(len(embedder.tokenizer.encode(text)) for text in PROSE)
    assert (embed(PROSE[0], server.model, encoding_format="float", dimensions=48)[0] == vectors[:48]).all()

    long = " ".join(PROSE[:1] * 4 + PROSE[2:] * 40)
    cut, tokens = embed(long, extra_body={"truncate_prompt_tokens": -1})
    assert (cut, tokens) == (pytest.approx(embedder.theirs([long]), abs=2e-2), LENGTH)
    whole, tokens = embed(long)
    assert tokens > 3 * LENGTH
    assert numpy.linalg.norm(whole) == pytest.approx(1, abs=1e-3)
    assert whole @ embedder.theirs([long[-200:]]) > cut @ embedder.theirs([long[-200:]])

    (listed,) = server.client.models.list()
    assert server.client.models.retrieve(listed.embedder).id == str(embedder.folder)
    for texts, fields, cause in [
        ([[1, 2]], {}, "check_embedding_ctx_length=False"),
        ([], {}, "no text"),
        (["a"] * 2049, {}, "2,?048"),
        ("a", {"dimensions": 16}, "have 48"),
        ("a", {"model": "other"}, "Ask for .*embedder"),
        ("a", {"extra_body": {"truncate_prompt_tokens": 5}}, "expected -1"),
    ]:
        with pytest.raises((openai.BadRequestError, openai.NotFoundError), match=cause):
            embed(texts, **fields)


def test_the_server_reranks(served):
    server, _, reranker = served

    def rerank(documents, path="/v1/rerank", **fields):
        body = {"query": "Which whale?", "documents": documents, **fields}
        return server.client.post(server.url + path, body=body, cast_to=object)["results"]

    texts = [*PROSE, "whale", " ".join(PROSE * 9)]
    expected = 1 / (1 + numpy.exp(-reranker.theirs(texts)))
    results = rerank(texts, truncate_prompt_tokens=-1)
    scores = [result["relevance_score"] for result in results]
    assert scores == sorted(scores, reverse=True)
    assert scores == pytest.approx([expected[result["index"]] for result in results], abs=2e-2)
    assert [result["document"]["text"] for result in results] == [
        texts[result["index"]] for result in results
    ]
    best = rerank(PROSE)[0]
    del best["document"]
    for path in ["/rerank", "/v2/rerank"]:
        assert rerank([{"text": text} for text in PROSE], path, top_n=1, return_documents=False) == [best]
    assert rerank([]) == []
