"""A PyTorch trainer: a Flower NumPyClient but for its constructor, which is given the data."""

import torch
from torch import nn

torch.set_num_threads(1)


class Client:
    def __init__(self, x, y, classes):
        self.x, self.y = torch.from_numpy(x).unsqueeze(1), torch.from_numpy(y)
        self.net = nn.Sequential(
            nn.Conv2d(1, 8, 5, stride=2),
            nn.ReLU(),
            nn.Conv2d(8, 16, 3, stride=2),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(16 * 5 * 5, classes),
        )

    def get_parameters(self, config):
        return [tensor.numpy() for tensor in self.net.state_dict().values()]

    def set_parameters(self, parameters):
        tensors = map(torch.from_numpy, parameters)
        self.net.load_state_dict(dict(zip(self.net.state_dict(), tensors, strict=True)))

    def fit(self, parameters, config):
        self.set_parameters(parameters)
        optimiser = torch.optim.SGD(self.net.parameters(), lr=config["learning_rate"])
        # In order, not shuffled: a batch must be made of whole blocks of 32.
        size = config["batch_size"]
        for x, y in zip(self.x.split(size), self.y.split(size), strict=True):
            optimiser.zero_grad()
            nn.functional.cross_entropy(self.net(x), y).backward()
            optimiser.step()
        return self.get_parameters(config), len(self.y), {}

    @torch.no_grad()
    def evaluate(self, parameters, config):
        self.set_parameters(parameters)
        scores = self.net(self.x)
        loss = nn.functional.cross_entropy(scores, self.y).item()
        return loss, len(self.y), {"accuracy": (scores.argmax(1) == self.y).float().mean().item()}
