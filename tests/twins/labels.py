"""The classifier of docs/method.md, slowly and with dictionaries. It never runs out of room."""

import math
from collections import defaultdict

import numpy as np


def octaves(value):
    fraction, exponent = math.frexp(value)
    return exponent - 2 + 2 * fraction


class Context:
    def __init__(self):
        self.weights, self.latest, self.streak, self.trust = {}, None, 0, np.zeros(2)

    @property
    def total(self):
        return sum(self.weights.values())

    @property
    def clues(self):
        sizes = self.total + 1, len(self.weights), self.streak + 1
        return np.array([1, *(octaves(size) / 2 for size in sizes)])

    def offer(self, gate, label):
        return float(label == self.latest) if gate else self.weights.get(label, 0) / self.total

    def count(self, label, weight):
        self.weights.setdefault(label, 0.0)
        if self.total > 32 * len(self.weights):
            self.weights = {other: held / 2 for other, held in self.weights.items()}
        self.weights[label] += weight
        self.streak = self.streak + 1 if label == self.latest else 0
        self.latest = label


class Gate:
    def __init__(self, number):
        self.number, self.squares = number, np.zeros(4)
        self.weights = np.array([-3.0, 0, 0, 0] if number else [-3.0, 0.75, -0.5, 0])

    def log_odds(self, context):
        return min(max(context.trust[self.number] + self.weights @ context.clues, -7), 8)

    def opening(self, context):
        odds = (1 + self.log_odds(context) / 256) ** 256
        return odds / (1 + odds)

    def climb(self, context, slope):
        if self.log_odds(context) != (8 if slope > 0 else -7):
            gradient = slope * context.clues
            self.squares = np.minimum(self.squares + gradient**2, 1000)
            self.weights += 0.3 * gradient / np.sqrt(self.squares + 0.3)
            context.trust[self.number] += slope


class Classifier:
    def __init__(self, n_features=0):
        self.contexts = defaultdict(Context)
        self.gates = defaultdict(lambda: (Gate(0), Gate(1)))
        self.labels, self.past, self.held = [], [], [None] * n_features
        self.order = self.observed = self.gap = 0
        self.confidence = 1.0

    def recent(self, order):
        return tuple(self.past[len(self.past) - order :])

    def holding(self, features):
        return [old if new is None else new for old, new in zip(self.held, features, strict=True)]

    def stack(self, features, highest):
        """The gates and the context of each kind, from the bottom up."""
        kinds = [(order, "alone", None) for order in range(13)]
        changes = [t for t, label in enumerate(self.past) if label != self.past[-1]]
        if changes:
            kinds.append((1, "previous", self.past[changes[-1]]))
        run = len(self.past) - (changes[-1] + 1 if changes else 0)
        kinds.append((1, "dwell", int(64 * octaves(max(run, 1)))))
        values = self.holding(features)
        for i, value in enumerate(values + [tuple(values)] * (len(values) > 1)):
            kinds += [(order, i, value) for order in range(3)]
        return [
            (self.gates[order, kind], self.contexts[self.recent(order), kind, value])
            for order, kind, value in kinds
            if order <= highest
        ]

    def opening(self, gate, context):
        return 0.0 if self.gap and gate is self.gates[0, "alone"][1] else gate.opening(context)

    def chance(self, stack, label):
        chance = 1 / len(self.labels)
        for gates, context in stack:
            for gate in gates if context.weights else ():
                opening = self.opening(gate, context)
                chance = opening * context.offer(gate.number, label) + (1 - opening) * chance
        return chance

    def predict(self, features=()):
        guessed, sure = self.stack(features, self.order), self.stack(features, self.observed)
        return {
            label: self.confidence * self.chance(guessed, label)
            + (1 - self.confidence) * self.chance(sure, label)
            for label in self.labels
        }

    def train(self, stack, label):
        """Returns the weight with which each context is to count the label."""
        weights, slopes, passing, chance = [], [], 1.0, self.chance(stack, label)
        for i, ((frequent, latest), context) in reversed(list(enumerate(stack))):
            if not context.weights:
                weights.insert(0, 1.0)
                continue
            below = self.chance(stack[:i], label)
            middle = below + frequent.opening(context) * (context.offer(0, label) - below)
            weights.insert(0, max(math.sqrt(passing * middle / chance), 0.01))
            for gate, rest in (latest, middle), (frequent, below):
                opening, gain = (
                    self.opening(gate, context),
                    context.offer(gate.number, label) - rest,
                )
                slopes.append((gate, context, passing * opening * (1 - opening) * gain / chance))
                passing *= 1 - opening
        for gate, context, slope in slopes:
            gate.climb(context, slope)
        return weights

    def advance(self, label):
        highest = min(self.order + 1, 12)
        self.order = 0
        while self.order < highest:
            if label not in self.contexts[self.recent(self.order), "alone", None].weights:
                break
            self.order += 1
        self.past.append(label)

    def learn(self, label, features=()):
        if label is not None:
            stack = self.stack(features, self.observed)
            weights = self.train(stack, label) if label in self.labels else [1.0] * len(stack)
            self.labels += [label] * (label not in self.labels)
            for (_, context), weight in zip(stack, weights, strict=True):
                context.count(label, weight)
            self.advance(label)
            self.observed, self.gap = min(self.observed + 1, self.order), 0
            if self.observed == self.order:
                self.confidence = 1.0
        elif self.labels and self.gap < 32:
            chances = self.predict(features)
            guess = max(chances, key=chances.get)
            self.advance(guess)
            self.confidence = chances[guess] * (self.confidence if self.gap else 1.0)
            self.observed, self.gap = 0, self.gap + 1
        else:
            self.order, self.confidence = 0, 1.0
        self.held = self.holding(features)
