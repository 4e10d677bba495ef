"""PyTorch jobs. Each function builds its model and returns one step, which gives a tensor."""

import random
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torchvision
import transformers
from torch import nn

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


def convolutions(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(inputs, outputs, 3, padding=1), nn.GroupNorm(8, outputs), nn.SiLU()),
        *(nn.Conv2d(outputs, outputs, 3, padding=1), nn.GroupNorm(8, outputs), nn.SiLU()),
    )


class UNet(nn.Module):
    """One level, around a smaller U-Net at half the resolution. It gives `width` channels."""

    def __init__(self, inputs: int, width: int, depth: int) -> None:
        super().__init__()
        self.before, self.after = convolutions(inputs, width), convolutions(2 * width, width)
        inner = UNet(width, 2 * width, depth - 1) if depth > 1 else convolutions(width, 2 * width)
        self.below = nn.Sequential(nn.MaxPool2d(2), inner, nn.ConvTranspose2d(2 * width, width, 2, stride=2))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        skipped = self.before(images)
        return self.after(torch.cat([skipped, self.below(skipped)], dim=1))


def unet_train() -> Step:
    model = nn.Sequential(UNet(3, 48, depth=4), nn.Conv2d(48, 3, 1))

    def compute_loss() -> torch.Tensor:
        images = torch.randn(10, 3, 304, 400, device="cuda")
        return nn.functional.mse_loss(model(images + torch.randn_like(images)), images)

    return training_step(torch.optim.Adam(model.parameters()), compute_loss)


class Experts(nn.Module):
    """Each token goes to two experts, so the sizes of their tensors change with every batch."""

    def __init__(self, width: int, count: int) -> None:
        super().__init__()
        self.norm, self.router = nn.LayerNorm(width), nn.Linear(width, count)
        self.experts = nn.ModuleList(
            nn.Sequential(nn.Linear(width, 3 * width), nn.GELU(), nn.Linear(3 * width, width))
            for _ in range(count)
        )

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        normed = self.norm(tokens)
        weights, choices = self.router(normed).softmax(-1).topk(2)
        for index, expert in enumerate(self.experts):
            rows, ranks = torch.where(choices == index)
            tokens = tokens.index_add(0, rows, expert(normed[rows]).float() * weights[rows, ranks, None])
        return tokens


def experts_train() -> Step:
    model = nn.Sequential(*(Experts(1024, count=8) for _ in range(4)))
    return training_step(
        torch.optim.AdamW(model.parameters(), lr=1e-4),
        lambda: model(torch.randn(24_000, 1024, device="cuda")).square().mean(),
    )


# The pool was tuned on traces of the first six.
JOBS = {
    "gpt2-train": Job(gpt2_train, 3, 8),
    "resnet50-train": Job(resnet50_train, 3, 12),
    "llama-recompute-train": Job(llama_recompute_train, 3, 3),
    "bert-varlen-train": Job(bert_varlen_train, 8, 24),
    "llama-generate": Job(llama_generate, 2, 4),
    "densenet-infer": Job(densenet_infer, 3, 30),
    "untuned-unet-train": Job(unet_train, 3, 8),
    "untuned-experts-train": Job(experts_train, 4, 10),
}
