"""RAFT-Stereo's loop: look up the correlation, update the GRUs, step the disparity."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool1d, avg_pool2d, interpolate, pixel_shuffle, unfold

from toolkit.stereo.networks.blocks import relu
from toolkit.stereo.networks.lean import Chain, channels_last, precise
from toolkit.stereo.networks.raft_encoders import HIDDEN, conv3

_LEVELS, _RADIUS = 4, 4


class Correlation:
    """Every left pixel's match with every right pixel of its row, at four widths."""

    def __init__(self, left: Tensor, right: Tensor) -> None:
        with torch.autocast(left.device.type, enabled=False):
            scores = precise(left).permute(0, 2, 3, 1) @ precise(right).transpose(1, 2)
        self._pyramid = [scores.div_(left.shape[1] ** 0.5)]
        for _ in range(_LEVELS - 1):
            self._pyramid.append(
                avg_pool1d(self._pyramid[-1].flatten(0, 1), 2).unflatten(0, scores.shape[:2])
            )

    def around(self, flow: Tensor) -> Tensor:
        """(N, 36, H, W): the scores near where the (N, 1, H, W) flow points, and zero outside the image."""
        columns = flow.movedim(1, -1) + torch.arange(flow.shape[-1], device=flow.device)[:, None]
        taps = torch.arange(-_RADIUS, _RADIUS + 2, device=flow.device)
        found = []
        for level, scores in enumerate(self._pyramid):
            position = columns / 2**level
            whole = position.floor()
            wanted = whole.long() + taps
            inside = wanted.clamp(0, scores.shape[-1] - 1)
            values = scores.gather(-1, inside) * (inside == wanted)
            found.append(torch.lerp(values[..., :-1], values[..., 1:], position - whole))
        return torch.cat(found, -1).movedim(-1, 1)


class _Gru(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.convz, self.convr, self.convq = (conv3(HIDDEN + inputs, HIDDEN) for _ in range(3))

    def forward(self, state: Tensor, bias: Tensor, *inputs: Tensor) -> Tensor:
        update_bias, reset_bias, new_bias = bias.chunk(3, 1)
        joined = torch.cat([state, *inputs], 1)
        update = self.convz(joined).add_(update_bias).sigmoid_()
        reset = self.convr(joined).add_(reset_bias).sigmoid_()
        del joined
        new = self.convq(torch.cat([reset * state, *inputs], 1)).add_(new_bias).tanh_()
        return torch.addcmul(state, update, new - state)


class _MotionEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.convc1, self.convc2 = nn.Conv2d(_LEVELS * (2 * _RADIUS + 1), 64, 1), conv3(64, 64)
        self.convf1, self.convf2 = nn.Conv2d(2, 64, 7, padding=3), conv3(64, 64)
        self.conv = conv3(128, HIDDEN - 2)

    def forward(self, flow: Tensor, scores: Tensor) -> Tensor:
        flow = channels_last(torch.cat([flow, torch.zeros_like(flow)], 1))  # nothing moves vertically
        matches = self.convc2(self.convc1(scores).relu_()).relu_()
        motion = self.convf2(self.convf1(flow).relu_()).relu_()
        both = self.conv(torch.cat([matches, motion], 1)).relu_()
        return torch.cat([both, flow.to(both.dtype)], 1)


class _FlowHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.conv2 = conv3(HIDDEN, 256), conv3(256, 2)

    def forward(self, state: Tensor) -> Tensor:
        return precise(self.conv2(self.conv1(state).relu_())[:, :1])


def _halved(state: Tensor) -> Tensor:
    return avg_pool2d(state, 3, 2, 1)


def _enlarged(state: Tensor, like: Tensor) -> Tensor:
    return interpolate(state, like.shape[-2:], mode="bilinear", align_corners=True)


class UpdateBlock(nn.Module):
    """GRUs at three sizes, or at two with the coarser run twice. Their names go from fine to coarse."""

    def __init__(self, levels: int, stride: int) -> None:
        super().__init__()
        self._stride = stride
        self.encoder = _MotionEncoder()
        self.gru08, self.gru16, self.gru32 = _Gru(2 * HIDDEN), _Gru((levels - 1) * HIDDEN), _Gru(HIDDEN)
        self.flow_head = _FlowHead()
        self.mask = Chain(conv3(HIDDEN, 256), relu(), nn.Conv2d(256, 9 * stride**2, 1))

    def forward(self, states: list[Tensor], biases: list[Tensor], flow: Tensor, scores: Tensor) -> Tensor:
        """Replaces the items of `states`, and returns the step of the flow."""
        finer = _halved(states[0])
        if len(states) == 3:
            states[2] = self.gru32(states[2], biases[2], _halved(states[1]))
            states[1] = self.gru16(states[1], biases[1], finer, _enlarged(states[2], states[1]))
        else:
            states[1] = self.gru16(self.gru16(states[1], biases[1], finer), biases[1], finer)
        states[0] = self.gru08(
            states[0], biases[0], self.encoder(flow, scores), _enlarged(states[1], states[0])
        )
        return self.flow_head(states[0])

    def disparity(self, state: Tensor, flow: Tensor) -> Tensor:
        """(N, H, W) at full size: each pixel a learnt mean of nine coarse ones. Flow is minus disparity."""
        shares = (precise(self.mask(state)) / 4).unflatten(1, (9, -1)).softmax(1)
        near = unfold(-self._stride * flow, 3, padding=1).unflatten(2, (1, *flow.shape[-2:]))
        return pixel_shuffle((shares * near).sum(1), self._stride)[:, 0]
