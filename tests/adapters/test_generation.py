import copy
import pickle

import numpy as np
import pytest

from motionpiece import MotionPieceError
from motionpiece.adapters import ActionLogitsProcessor, IdMap
from tests.adapters.robot import chosen_by_hand

torch = pytest.importorskip("torch")

MODEL_IDS, PAD, END, BUDGET = 340, 0, 1, 12


@pytest.fixture
def model(transformers):
    torch.manual_seed(0)
    sizes = {"n_embd": 16, "n_layer": 1, "n_head": 1, "n_positions": 256}
    config = transformers.GPT2Config(
        vocab_size=MODEL_IDS, bos_token_id=2, eos_token_id=END, initializer_range=0.3, **sizes
    )
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield transformers.GPT2LMHeadModel(config).eval()
    torch.set_num_threads(threads)


@pytest.fixture(params=["offset", "reversed"])
def ids(request, tok):
    if request.param == "offset":
        return IdMap(tok.vocab_size, 20, END)
    return IdMap(tok.vocab_size, MODEL_IDS - 5, END, reverse=True)


def prompts(count, length=4, seed=0):
    """Left-padded, and made of any ids, action ids included."""
    random = np.random.default_rng(seed)
    drawn = random.integers(2, MODEL_IDS, (count, length))
    drawn[np.arange(length) < random.integers(0, length, (count, 1))] = PAD
    return torch.from_numpy(drawn)


def generate(model, processors, inputs, **options):
    options = {"max_new_tokens": BUDGET + 1, "eos_token_id": END, "pad_token_id": PAD, **options}
    mask = (inputs != PAD).long()
    return model.generate(inputs, attention_mask=mask, logits_processor=processors, **options)


def decodable(tok, ids, output, prompt_length=4, **options):
    """The rows, which must all have ended and must decode strictly."""
    rows, cut_off = ids.from_model(output, prompt_length)
    assert not any(cut_off)
    assert np.isfinite(tok.decode(rows, **options)).all()
    return rows


def test_a_thousand_samples_decode_strictly(model, tok, ids):
    processor = ActionLogitsProcessor(tok, ids, max_tokens=BUDGET)
    output = generate(model, [processor], prompts(1000), do_sample=True, top_k=0)
    rows = decodable(tok, ids, output)
    assert len(set(map(tuple, rows))) > 990
    assert min(map(len, rows)) < max(map(len, rows)) == BUDGET


def test_the_same_model_fails_without_the_mask(model, tok, ids):
    rows, _ = ids.from_model(generate(model, [], prompts(100), do_sample=True, top_k=0), 4)
    _, statuses = tok.decode(rows, True, fallback=np.zeros(5), return_status=True)
    assert sum(status.ok for status in statuses) < 5


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_beams": 4, "num_return_sequences": 4},
        {"num_beams": 3, "do_sample": True},
        {"do_sample": True, "top_p": 0.5, "temperature": 0.7, "num_return_sequences": 3},
        {"do_sample": True, "min_new_tokens": BUDGET + 1},
    ],
    ids=["greedy", "beams", "sampled beams", "nucleus", "end banned"],
)
def test_every_strategy_decodes(model, tok, ids, options):
    processor = ActionLogitsProcessor(tok, ids, max_tokens=BUDGET)
    rows = decodable(tok, ids, generate(model, [processor], prompts(16), **options))
    assert len(rows) == 16 * options.get("num_return_sequences", 1)


def test_beams_match_a_mask_built_from_nothing_at_each_step(model, tok, ids):
    def allowed(_, sequence):
        stream = tok.stream(max_tokens=BUDGET)
        try:
            for model_id in sequence[4:].tolist():
                stream.push(ids.token(model_id))
        except ValueError:
            return [END]
        return ids.to_model([np.flatnonzero(stream.allowed())])[0][
            : None if stream.complete else -1
        ]

    processor = ActionLogitsProcessor(tok, ids, max_tokens=BUDGET)
    options = {"num_beams": 5, "num_return_sequences": 5}
    expected = generate(model, [], prompts(6), prefix_allowed_tokens_fn=allowed, **options)
    assert generate(model, [processor], prompts(6), **options).equal(expected)


def test_one_processor_serves_many_calls(model, tok, ids):
    shared = ActionLogitsProcessor(tok, ids, max_tokens=BUDGET)

    def check(inputs, **options):
        fresh = ActionLogitsProcessor(tok, ids, max_tokens=BUDGET)
        output = generate(model, [shared], inputs, **options)
        assert output.equal(generate(model, [fresh], inputs, **options))
        return output

    check(prompts(3))
    check(prompts(3), max_new_tokens=1)
    check(prompts(3, length=5, seed=1))  # as long as the next step of the call before
    first = check(prompts(1))
    decodable(tok, ids, check(first), first.shape[1])  # a second chunk after the first


def test_without_a_budget_a_row_is_legal_until_it_is_cut_off(model, tok, ids):
    processor = ActionLogitsProcessor(tok, ids)
    output = generate(model, [processor], prompts(50), do_sample=True, max_new_tokens=7)
    rows, cut_off = ids.from_model(output, 4)
    _, statuses = tok.decode(rows, True, cut_off=cut_off, fallback=np.zeros(5), return_status=True)
    assert any(cut_off)
    assert [status.ok for status in statuses] == [not cut for cut in cut_off]
    assert not any(status.dropped for status in statuses)


def test_keeps_to_the_columns_in_use(model, tok, ids):
    columns = ["gripper", "x_mm"]
    processor = ActionLogitsProcessor(tok, ids, max_tokens=BUDGET, columns=columns)
    decodable(tok, ids, generate(model, [processor], prompts(50), do_sample=True), columns=columns)


def test_prompts_given_as_embeddings(model, tok, ids):
    processors = [ActionLogitsProcessor(tok, ids, max_tokens=BUDGET)]
    options = {"max_new_tokens": BUDGET + 1, "pad_token_id": PAD, "logits_processor": processors}
    for _ in range(2):
        output = model.generate(inputs_embeds=torch.randn(5, 3, 16), **options)
        decodable(tok, ids, output, prompt_length=0)


def test_assisted_generation_with_a_given_prompt_length(model, tok, ids):
    processor = ActionLogitsProcessor(tok, ids, max_tokens=BUDGET, prompt_length=4)
    inputs, assistant = torch.tensor([[2, 3, 4, 5]]), type(model)(model.config).eval()
    output = generate(model, [processor], inputs, assistant_model=assistant)
    assert decodable(tok, ids, output) == decodable(tok, ids, generate(model, [processor], inputs))


def test_drafts_that_are_taken_back_need_no_prompt_length(model, tok, ids, chunks):
    shared = ActionLogitsProcessor(tok, ids, max_tokens=BUDGET)
    assistant = type(model)(model.config).eval()
    for seed in range(3):
        # The prompt holds a row that the model tends to repeat, for the lookup to draft from.
        inputs = generate(model, [shared], torch.tensor([[2, 3 + seed]]))[:, :-1]
        inputs = torch.cat([inputs, torch.tensor([[2, 3 + seed]])], dim=1)
        plain = generate(model, [shared], inputs)
        for options in ({"prompt_lookup_num_tokens": 4}, {"assistant_model": assistant}):
            assert generate(model, [shared], inputs, **options).equal(plain)


def test_its_options_end_rows_and_stop_paged_generation(model, tok, ids):
    options = ActionLogitsProcessor(tok, ids, max_tokens=BUDGET).options()
    decodable(tok, ids, model.generate(prompts(8), pad_token_id=PAD, **options))
    with pytest.raises(NotImplementedError, match="continuous batching"):
        model.generate(prompts(1), cache_implementation="paged", **options)


def test_its_options_take_the_median_with_or_without_drafts(model, tok, ids):
    inputs, stream = torch.tensor([[2, 3]]), tok.stream(max_tokens=BUDGET)
    while not stream.complete:
        logits = model(torch.tensor([[2, 3, *map(ids.model_id, stream.tokens)]])).logits
        stream.push(ids.token(chosen_by_hand(stream, ids, logits[0, -1].detach())))
    options = {**ActionLogitsProcessor(tok, ids, max_tokens=BUDGET).options(), "pad_token_id": PAD}
    assistant, head = type(model)(model.config).eval(), len(tok.head())
    for more in ({}, {"prompt_lookup_num_tokens": 4}, {"assistant_model": assistant}):
        assert decodable(tok, ids, model.generate(inputs, **options, **more), 2) == [stream.tokens]
    (beam,) = decodable(tok, ids, model.generate(inputs, **options, num_beams=3), 2)
    assert beam[: min(head, 2)] == stream.tokens[: min(head, 2)]
    with pytest.raises(MotionPieceError, match="temperature"):
        ActionLogitsProcessor(tok, ids).options(-1)


def test_keeps_the_scores_of_allowed_ids(tok, ids):
    scores = torch.randn(1, MODEL_IDS, dtype=torch.bfloat16)
    masked = ActionLogitsProcessor(tok, ids)(torch.tensor([[2]]), scores)
    kept = ids.to_model([np.flatnonzero(tok.stream().allowed())])[0][:-1]
    assert masked[0].isfinite().nonzero().flatten().tolist() == sorted(kept)
    assert masked[0, kept].equal(scores[0, kept])
    assert scores.isfinite().all()


def test_refuses_ids_that_do_not_fit(tok, ids):
    with pytest.raises(MotionPieceError, match="the model has 100 ids"):
        ActionLogitsProcessor(tok, ids)(torch.tensor([[2]]), torch.zeros(1, 100))
    with pytest.raises(MotionPieceError, match="the id map has 7 ids"):
        ActionLogitsProcessor(tok, IdMap(7, 20, END))


@pytest.mark.parametrize(
    "twin", [copy.copy, copy.deepcopy, lambda p: pickle.loads(pickle.dumps(p))]
)
def test_a_processor_is_copied_in_the_middle_of_a_row(tok, ids, chunks, twin):
    processor, scores = ActionLogitsProcessor(tok, ids), torch.zeros(1, MODEL_IDS)
    sequence = torch.tensor([[2, *ids.to_model(tok.encode(chunks[:1]))[0]]])
    for length in (1, 2):
        processor(sequence[:, :length], scores)
    other = twin(processor)
    expected = processor(sequence[:, :3], scores)
    assert other(sequence[:, :3], scores).equal(expected)
    assert not ActionLogitsProcessor(tok, ids)(sequence[:, :3], scores).equal(expected)
