"""Train the members of one recipe and then, where it may help, those of the other."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import torch

from deepcross._dataset.dataset import Dataset
from deepcross._features.encoder import Encoder
from deepcross._model.member import Member, by_recipe, joined
from deepcross._model.model import Model, ValidationResult
from deepcross._settings import Recipe, Settings
from deepcross._threads import Threads
from deepcross._training.checkpoint import Checkpoint
from deepcross._training.distributed import ProcessGroup
from deepcross._training.initialization import new_member, warm_start
from deepcross._training.loop import Trained, TrainingLoop, saved_earlier_history
from deepcross._training.mixing import Mix
from deepcross._training.plan import TrainingPlan, member_count
from deepcross._training.recipes import Choice, first_recipe, second_recipe
from deepcross._training.validation import score_validation_rows

logger = logging.getLogger("deepcross")


@dataclass(frozen=True, kw_only=True)
class EnsembleTraining:
    dataset: Dataset
    settings: Settings
    threads: Threads
    group: ProcessGroup
    init_model: Model | None  # An update carries on all its members, with their weights.
    checkpoint: Checkpoint | None
    on_validation: Callable[[ValidationResult], object]

    def run(self) -> Trained:
        return self._update(self.init_model) if self.init_model else self._train_anew()

    def train_on_valid(self, members: list[Member]) -> tuple[list[Member], Encoder]:
        """Make one pass over the validation rows. Their values give the encoder more embeddings."""
        last = self.dataset.valid_as_training(self.settings.min_count)
        trained = []
        for recipe, own in by_recipe(members).items():
            copies = warm_start(
                own,
                previous=self.dataset.encoder,
                encoder=last.encoder,
                settings=self.settings,
                decay=1,
            )
            plan = self._plan(recipe, members=len(own)).for_last_pass(last)
            trained += TrainingLoop(copies, last, plan, self.threads).run_all_epochs()
        return trained, last.encoder

    def _train_anew(self) -> Trained:
        choice = first_recipe(self.settings, self.dataset.encoder)
        first = self._train_first(self._new_members(choice, is_second=False))
        if not (other := second_recipe(self.settings, choice.recipe, first.history)):
            return first
        second = self._train(self._new_members(other, is_second=True), partners=first)
        return Trained(self._mixed(first.members, second.members), second.history)

    def _update(self, model: Model) -> Trained:
        members, *others = (
            warm_start(
                own,
                previous=model.encoder,
                encoder=self.dataset.encoder,
                settings=self.settings,
                decay=self.dataset.metadata.decay(),
            )
            for own in by_recipe(model.members).values()
        )
        if not others:
            return self._train_first(members)
        first = self._train_first(members, partners=Trained(others[0], history=[]))
        second = self._train(others[0], partners=first)
        return Trained([*first.members, *second.members], second.history)

    def _train_first(self, members: list[Member], partners: Trained | None = None) -> Trained:
        if history := saved_earlier_history(self.checkpoint, self.group):
            return Trained(members, history)  # The second recipe's loop restores their weights.
        return self._train(members, partners)

    def _train(self, members: list[Member], partners: Trained | None) -> Trained:
        plan = self._plan(members[0].recipe, members=len(members))
        loop = TrainingLoop(members, self.dataset, plan, self.threads, partners=partners)
        return loop.run_with_early_stopping(self.checkpoint, self.on_validation)

    def _plan(self, recipe: Recipe, *, members: int) -> TrainingPlan:
        return TrainingPlan.create(
            self.settings,
            self.dataset,
            recipe,
            members=members,
            threads=self.threads.count,
            group=self.group,
            is_update=self.init_model is not None,
        )

    def _new_members(self, choice: Choice, *, is_second: bool) -> list[Member]:
        dataset, settings, recipe = self.dataset, self.settings, choice.recipe
        count = member_count(settings, recipe, dataset, is_second=is_second)
        logger.info(f"training the {recipe} recipe, since {choice.reason}")
        logger.info(f"  {self._plan(recipe, members=count).describe()}")
        layout, biases = dataset.encoder.for_recipe(recipe).layout, dataset.loss.initial_biases
        positions = len(dataset.encoder.positions or ())
        generator = torch.Generator().manual_seed(settings.seed)
        return [
            new_member(
                layout,
                settings,
                recipe,
                positions=positions,
                output_biases=biases,
                generator=generator,
            )
            for _ in range(count)
        ]

    def _mixed(self, first: list[Member], second: list[Member]) -> list[Member]:
        """The members that the validation rows advise, with their weights."""
        scored = [score_validation_rows(own, self.dataset, self.threads) for own in (first, second)]
        mix = Mix.fit(self.dataset, *scored)
        one, other = first[0].recipe, second[0].recipe
        if mix.share in (0, 1):
            kept, dropped = (other, one) if mix.share else (one, other)
            logger.info(f"keeping the {kept} recipe, to which the {dropped} one adds nothing")
            return second if mix.share else first
        logger.info(f"keeping both recipes: {1 - mix.share:.0%} {one}, {mix.share:.0%} {other}")
        return joined((first, mix.first_factor), (second, mix.second_factor))
