"""The description of a model: a backbone and a chain of exits."""

from typing import Literal

from pydantic import Field, model_validator

from sceneadapt.spec.inputs import Frozen, InputSpec

LEVELS = ("low", "middle", "high")
PIXELS = "pixels"  # The name of every model's input.
ROUTE = "route"  # The name of a router's one exit.
LABEL_SEPARATOR = ";"  # Between the labels of one image, wherever they are text.
EVEN_ODDS = 0.5  # A label's threshold until it is calibrated.

Head = Literal["linear", "evidence", "mobilenet", "googlenet", "pooled", "flat", "vgg", "lenet"]


class Backbone(Frozen):
    """A builder's name and its arguments."""

    name: str
    width: float = Field(1.0, gt=0)
    batch_norm: bool = True


class Exit(Frozen):
    """A place where an image can get its answer.

    Attributes:
        name: Also the name of the model's output.
        scale: The side in pixels at which it sees the image.
        stage: The stage of the backbone that it follows.
        classes: What it can answer, in the order of its output.
        head: How it turns the stage into logits.
        expansion: The share of each block's hidden channels that its own stages keep.
    """

    name: str = Field(pattern=r"^[a-z]+$")
    scale: int = Field(gt=0)
    stage: str
    classes: tuple[str, ...] = Field(min_length=1)
    head: Head = "linear"
    expansion: float = Field(1.0, gt=0, le=1)

    @property
    def descriptor(self) -> str:
        """The name of the output from which its novelty is worked out."""
        return f"{self.name}_descriptor"

    @property
    def novelty(self) -> str:
        """The name of that novelty."""
        return f"{self.name}_novelty"


class Spec(Frozen):
    """All that is needed to build a model again, apart from its weights.

    Attributes:
        name: Its name in the catalog.
        backbone: The network that the exits hang on.
        input: What it expects of an image. It is stored as `pixels`.
        classes: All classes, in the order of predicted probabilities.
        exits: In the order in which an image reaches them.
        shared_to: The last stage whose weights all exits share. Each has its own copy of the
            stages after it. None if they share every stage.
        spectra: Whether evidence heads also read features of single pixels' spectra.
        thresholds: If an image may have several labels, the probability from which each is given.
        router: For exits with disjoint classes, a one-exit model whose classes are their names.
    """

    name: str
    backbone: Backbone
    input: InputSpec = Field(default=InputSpec(), alias="pixels")
    classes: tuple[str, ...] = Field(min_length=2)
    exits: tuple[Exit, ...] = Field(min_length=1)
    shared_to: str | None = None
    spectra: bool = False
    thresholds: tuple[float, ...] = ()
    router: "Spec | None" = None

    @model_validator(mode="after")
    def _exits_cover_the_classes(self) -> "Spec":
        if len(set(self.classes)) < len(self.classes):
            raise ValueError("a class is named twice")
        if len(self.thresholds) not in (0, len(self.classes)):
            raise ValueError("there must be a threshold for each class, or none")
        if self.router is None:
            if any(exit.classes != self.classes for exit in self.exits):
                raise ValueError("without a router, every exit must know every class")
        elif sorted(name for exit in self.exits for name in exit.classes) != sorted(self.classes):
            raise ValueError("with a router, each class must belong to exactly one exit")
        elif self.router.classes != self.exit_names:
            raise ValueError("the router's classes must be the exits' names")
        return self

    @property
    def exit_names(self) -> tuple[str, ...]:
        """The exits' names, in order."""
        return tuple(exit.name for exit in self.exits)

    @property
    def segments(self) -> tuple[Exit, ...]:
        """The exits that have a graph of their own, in the order run: any router's comes first."""
        return (self.router.exits if self.router else ()) + self.exits

    @property
    def exits_by_confidence(self) -> bool:
        """Whether a threshold picks among several exits, so that a budget applies."""
        return len(self.exits) > 1 and not self.router

    @property
    def class_exits(self) -> list[int]:
        """For each class, the index of the last exit that knows it."""
        places = {name: index for index, exit in enumerate(self.exits) for name in exit.classes}
        return [places[name] for name in self.classes]

    def input_at(self, scale: int) -> str:
        """Return the name of the pixels at an exit's scale."""
        return PIXELS if scale == self.input.size else f"{PIXELS}_{scale}"

    def label_table(self, exit: Exit) -> list[int]:
        """Return each class's index at `exit`, or -1 for a class that it does not know."""
        places = {name: index for index, name in enumerate(exit.classes)}
        return [places.get(name, -1) for name in self.classes]
