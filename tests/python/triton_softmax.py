"""A file of its own, since it can be imported only where Triton is."""

import triton
import triton.language as tl


@triton.jit
def softmax(result, logits, columns, scale, width: tl.constexpr):
    lanes = tl.arange(0, width)
    places, inside = tl.program_id(0) * columns + lanes, lanes < columns
    scaled = tl.load(logits + places, mask=inside, other=float("-inf")) * scale
    weights = tl.exp(scaled - tl.max(scaled))
    tl.store(result + places, weights / tl.sum(weights), mask=inside)
