"""Six real PyTorch jobs. Each function builds its model and returns one step, which gives a tensor."""

import random
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torchvision
import transformers

Step = Callable[[], torch.Tensor]


@dataclass(frozen=True)
class Job:
    build: Callable[[], Step]
    warm_up_steps: int
    timed_steps: int


def training_step(optimizer: torch.optim.Optimizer, compute_loss: Step) -> Step:
    def step() -> torch.Tensor:
        with torch.autocast("cuda", torch.bfloat16):
            loss = compute_loss()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return step


def language_training(model: transformers.PreTrainedModel, batch: int, lengths: range) -> Step:
    def compute_loss() -> torch.Tensor:
        tokens = torch.randint(model.config.vocab_size, (batch, random.choice(lengths)), device="cuda")
        return model(input_ids=tokens, labels=tokens).loss

    return training_step(torch.optim.AdamW(model.train().parameters(), lr=1e-5), compute_loss)


def make_llama(layers: int) -> transformers.LlamaForCausalLM:
    config = transformers.LlamaConfig(
        hidden_size=2048,
        intermediate_size=5632,
        num_hidden_layers=layers,
        num_attention_heads=16,
        num_key_value_heads=4,
    )
    return transformers.LlamaForCausalLM(config)


def gpt2_train() -> Step:
    return language_training(transformers.GPT2LMHeadModel(transformers.GPT2Config()), 16, range(1024, 1025))


def bert_varlen_train() -> Step:
    return language_training(transformers.BertForMaskedLM(transformers.BertConfig()), 48, range(64, 513))


def llama_recompute_train() -> Step:
    model = make_llama(16)
    model.config.use_cache = False
    model.gradient_checkpointing_enable()
    return language_training(model, 8, range(2048, 2049))


def resnet50_train() -> Step:
    model = torchvision.models.resnet50()
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
    return training_step(
        optimizer, lambda: model(torch.randn(128, 3, 224, 224, device="cuda")).float().square().mean()
    )


def llama_generate() -> Step:
    model = make_llama(8).bfloat16().eval()
    options = {"min_new_tokens": 24, "max_new_tokens": 24, "do_sample": False, "pad_token_id": 0}

    def step() -> torch.Tensor:
        prompts = torch.randint(3, 30000, (random.randint(8, 48), random.randint(200, 1500)), device="cuda")
        return model.generate(prompts, attention_mask=torch.ones_like(prompts), **options).sum()

    return step


def densenet_infer() -> Step:
    model = torchvision.models.densenet201().eval()
    return torch.no_grad()(lambda: model(torch.randn(32, 3, 224, 224, device="cuda")).sum())


JOBS = {
    "gpt2-train": Job(gpt2_train, 3, 8),
    "resnet50-train": Job(resnet50_train, 3, 12),
    "llama-recompute-train": Job(llama_recompute_train, 3, 3),
    "bert-varlen-train": Job(bert_varlen_train, 8, 24),
    "llama-generate": Job(llama_generate, 2, 4),
    "densenet-infer": Job(densenet_infer, 3, 30),
}
