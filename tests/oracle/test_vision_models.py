"""Vision models against PyTorch: SmolVLM with its real weights, and others with synthetic ones. "cuda" is
emulated."""

import json
import shutil

import numpy
import pytest
import sentencepiece
import tiny_vision
import torch
from huggingface_hub import hf_hub_download
from pictures import picture, saved
from PIL import Image, ImageOps
from tiny_vision import IDS, ids_of
from transformers import AutoModelForImageTextToText, AutoProcessor, GotOcr2ImageProcessorPil

ANSWER = ids_of("It is a picture of nothing at all.")
DEVICES = ["reference", "auto", "cuda"]
IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


def assert_close(ours, theirs, tolerance=0.004):
    theirs = theirs[-len(ours) :]
    assert (ours - theirs).abs().mean() < tolerance * theirs.std()


def internvl_tiles(image, side, most):
    processor = GotOcr2ImageProcessorPil(size={"height": side, "width": side}, **IMAGENET)
    return processor(image, crop_to_patches=True, max_patches=most, return_tensors="pt").pixel_values


def check_internvl(probe, folder, network, frame, tiles, tolerance=0.004, **how):
    image = picture(1, (301, 140))
    file = saved(image, folder / "image.png")
    pixels = internvl_tiles(image, network.config.vision_config.image_size[0], tiles)
    rows = len(pixels) * (network.config.vision_config.image_size[0] // 28) ** 2
    ids = ids_of(frame.format(f"<img>{'<IMG_CONTEXT>' * rows}</img>\nWhat?"))
    assert probe.shown(folder, IDS["<IMG_CONTEXT>"], "What?", file) == ids
    theirs = network(torch.tensor([ids + ANSWER]), pixel_values=pixels).logits[0]
    assert_close(probe.seen(folder, "What?", [file], ANSWER, **how), theirs, tolerance)


ORIGINAL_FRAME = "<s><|im_start|>system\nLook.<|im_end|><|im_start|>user\n{}<|im_end|><|im_start|>assistant\n"
CHATML_FRAME = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"


@pytest.mark.parametrize("isa", [*DEVICES, "auto*2", "auto*4", "auto*8", "auto*27", "cuda*8"])
def test_internvl_with_25_heads(probe, tmp_path, isa):
    tiles = 2 if isa == "auto" else 1
    network = tiny_vision.write_internvl(tmp_path, max_dynamic_patch=tiles)
    check_internvl(probe, tmp_path, network, ORIGINAL_FRAME, tiles, isa=isa)


def test_each_card_allocates_what_the_plan_of_internvl_says(probe, tmp_path):
    tiny_vision.write_internvl(tmp_path, max_dynamic_patch=1)
    peaks = probe.peaks(tmp_path, [24, 24, 24, 10], saved(picture(1), tmp_path / "image.png"))
    assert len(peaks) == 4
    # In MiB. cuBLAS's workspace and the counters count as overhead. Pools and tables may be rounded up.
    for peak, planned in peaks:
        assert 0 <= planned + 34 - peak <= 6


def test_internvl_with_an_earlier_layer_and_the_first_shuffle(probe, tmp_path):
    network = tiny_vision.write_internvl(tmp_path, select_layer=-2, ps_version="v1")
    network.config.vision_feature_layer = -2
    shuffle = network.model.pixel_shuffle
    network.model.pixel_shuffle = lambda *given, **named: shuffle(*given, **named).transpose(1, 2)
    check_internvl(probe, tmp_path, network, ORIGINAL_FRAME, 2)


@pytest.mark.parametrize("older_names", [False, True])
def test_converted_internvl(probe, tmp_path, older_names):
    network = tiny_vision.write_converted_internvl(tmp_path, older_names)
    check_internvl(probe, tmp_path, network, CHATML_FRAME, 12)


@pytest.mark.parametrize(
    ("isa", "weights"),
    [(isa, "original") for isa in [*DEVICES, "auto*3"]] + [("auto", "int8"), ("auto*2", "int8")],
)
def test_minicpmv(probe, tmp_path, isa, weights):
    network = tiny_vision.write_minicpmv(tmp_path)
    image = picture(2, (230, 400))
    file = saved(image, tmp_path / "image.png")
    # By the authors' rule for tiles of 252 pixels: the overview, and one slice above another.
    sheet = image.resize((266, 476))
    slices = [image.resize((196, 336)), sheet.crop((0, 0, 266, 238)), sheet.crop((0, 238, 266, 476))]
    rows = "<unk>" * 8
    shown = f"<image_id>0</image_id><image>{rows}</image><slice>{rows}</slice>\n<slice>{rows}</slice>\nWhat?"
    ids = torch.tensor(ids_of(CHATML_FRAME.format(shown)) + ANSWER)
    assert probe.shown(tmp_path, IDS["<unk>"], "What?", file) + ANSWER == ids.tolist()

    embedded = network.llm.model.embed_tokens(ids)
    pixels = [torch.tensor(numpy.array(part)).permute(2, 0, 1) / 127.5 - 1 for part in slices]
    embedded[ids == IDS["<unk>"]] = torch.cat([network.see(part) for part in pixels])
    theirs = network.llm(inputs_embeds=embedded[None]).logits[0]
    ours = probe.seen(tmp_path, "What?", [file], ANSWER, weights, isa)
    assert_close(ours, theirs, 0.1 if weights == "int8" else 0.004)
    if weights == "int8":
        probe.check_kept_weights(
            tmp_path, lambda keeping: keeping.seen(tmp_path, "What?", [file], ANSWER, weights, isa)
        )


def test_smolvlm_with_tiles_that_are_not_whole_patches(probe, tmp_path):
    network = tiny_vision.write_smolvlm(tmp_path, side=34)
    file = saved(picture(5), tmp_path / "image.png")
    pixels = torch.tensor(numpy.stack(probe.tiles(tmp_path, file))).permute(0, 3, 1, 2) / 127.5 - 1
    ids = probe.shown(tmp_path, IDS["<image>"], "What?", file)
    theirs = network(torch.tensor([ids + ANSWER]), pixel_values=pixels[None]).logits[0]
    for isa in ("auto", "auto*3"):
        assert_close(probe.seen(tmp_path, "What?", [file], ANSWER, isa=isa), theirs)


def test_position_buckets(probe):
    counts = range(1, 500)
    assert probe.buckets(70, counts) == torch.cat([tiny_vision.buckets(n, 70) for n in counts]).tolist()


def test_the_prompt_of_internvl2_under_its_own_tokenizer(probe, shared_data, tmp_path):
    folder = shutil.copytree(shared_data / "checkpoints/InternVL2-2B", tmp_path / "model")
    file = saved(picture(3, (640, 480)), tmp_path / "image.jpg")
    encode = sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model")).encode
    system = "你是由上海人工智能实验室联合商汤科技开发的书生多模态大模型，英文名叫InternVL, "
    system += "是一个有用无害的人工智能助手。"
    system = json.loads((folder / "config.json").read_text()).get("system_message", system)
    start, end, image = 92543, 92542, [92544, *[92546] * 13 * 256, 92545]
    user = [start, *encode("user\n"), *image, *encode("\nWhat is <img>?"), end]
    expected = [1, start, *encode(f"system\n{system}"), end, *user, start, *encode("assistant\n")]
    assert probe.shown(folder, 92546, "What is <img>?", file) == expected


@pytest.fixture(scope="module")
def processor(vision_model):
    return AutoProcessor.from_pretrained(vision_model, backend="pil")


def smolvlm_inputs(processor, file, question, **options):
    image = ImageOps.exif_transpose(Image.open(file))
    content = [{"type": "image"}, {"type": "text", "text": question}]
    text = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
    return processor(text=text, images=[image], return_tensors="pt", **options)


@pytest.mark.parametrize("size", [(640, 480), (333, 1999), (2500, 2500), (7, 3)])
def test_the_tiles_and_the_prompt_of_smolvlm(probe, vision_model, processor, tmp_path, size):
    file = saved(picture(4, size, "RGBA"), tmp_path / "image.png", compress_level=0)
    inputs = smolvlm_inputs(processor, file, "What is it?")
    assert probe.shown(vision_model, 49190, "What is it?", file) == inputs.input_ids[0].tolist()
    theirs = (inputs.pixel_values[0].permute(0, 2, 3, 1) * 127.5 + 127.5).round()
    numpy.testing.assert_array_equal(numpy.stack(probe.tiles(vision_model, file)), theirs)


def test_smolvlm_without_splitting(probe, vision_model, processor, tmp_path):
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json"):
        (tmp_path / name).symlink_to(hf_hub_download(vision_model, name))
    keys = {"size": {"longest_edge": 2048}, "do_image_splitting": False}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(keys))
    file = saved(picture(4, (1500, 400), "RGBA"), tmp_path / "image.png", compress_level=0)
    inputs = smolvlm_inputs(processor, file, "What is it?", **keys)
    theirs = (inputs.pixel_values[0].permute(0, 2, 3, 1) * 127.5 + 127.5).round()
    numpy.testing.assert_array_equal(numpy.stack(probe.tiles(tmp_path, file)), theirs)


def test_smolvlm_on_a_photograph(probe, vision_model, processor, shared_data, tmp_path):
    """With one tile, for speed. benchmarks/images_oracle.py takes them all."""
    for name in ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"):
        (tmp_path / name).symlink_to(hf_hub_download(vision_model, name))
    (tmp_path / "preprocessor_config.json").write_text(json.dumps({"size": {"longest_edge": 512}}))
    file = shared_data / "images/exif/Landscape_6.jpg"
    inputs = smolvlm_inputs(processor, file, "Describe it.", size={"longest_edge": 512})
    network = AutoModelForImageTextToText.from_pretrained(vision_model, dtype=torch.float32)
    said = network.generate(**inputs, max_new_tokens=24, output_logits=True, return_dict_in_generate=True)
    answer = said.sequences[0, inputs.input_ids.shape[1] : -1].tolist()
    theirs = torch.cat(said.logits).log_softmax(-1)
    for weights, isa, most in (("original", "auto", 0.001), ("auto", "auto", 0.02)):
        ours = probe.seen(tmp_path, "Describe it.", [file], answer, weights, isa).log_softmax(-1)
        assert (theirs.exp() * (theirs - ours)).sum(-1).mean() < most
