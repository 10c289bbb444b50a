"""A bidirectional LSTM whose states do not depend on padding."""

from typing import cast

from torch import Tensor, nn

from ..batch import Layout
from ..ops.backend import BackendModule
from ..ops.dropout import Dropout
from ..recipes import Recipe


class BiLSTM(BackendModule):
    """Each layer is two unidirectional LSTMs, which gives the states of a packed bidirectional one.

    `ahead` and `back`, the forward and reverse directions, are the names of the weights in checkpoints.
    """

    def __init__(self, input_width: int, recipe: Recipe) -> None:
        super().__init__()
        self.width = 2 * recipe.hidden_size
        input_widths = [input_width] + [self.width] * (recipe.lstm_layers - 1)
        self.ahead = nn.ModuleList(nn.LSTM(width, recipe.hidden_size) for width in input_widths)
        self.back = nn.ModuleList(nn.LSTM(width, recipe.hidden_size) for width in input_widths)
        self.dropout = Dropout(recipe.dropout)

    def forward(self, hidden: Tensor, layout: Layout) -> Tensor:
        for depth, lstms in enumerate(zip(self.ahead, self.back, strict=True)):
            inputs = self.dropout(hidden) if depth else hidden
            hidden = self.backend.compute_bilstm(inputs.float(), layout, *cast(tuple[nn.LSTM, nn.LSTM], lstms))
        return hidden
