"""Train a small CNN on handwritten digits, with no framework.

    python examples/digits_cnn.py

The data is scikit-learn's copy of the UCI optical digits, by E. Alpaydin and C. Kaynak.
"""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import conv_ops as co

EPOCHS, BATCH, LEARNING_RATE, MOMENTUM = 15, 32, 0.03, 0.9


def initial_parameters(rng):
    """Two 3x3 convolutions, and a classifier that is a convolution over the whole 4x4 map."""
    parameters = []
    for shape in ((16, 1, 3, 3), (32, 16, 3, 3), (10, 32, 4, 4)):
        weight = rng.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape)
        parameters += [weight.astype(np.float32), np.zeros(shape[0], np.float32)]
    return parameters


def forward(x, parameters):
    """Return the logits, and the activations that `gradients` needs."""
    w1, b1, w2, b2, w3, b3 = parameters
    first = np.maximum(co.conv(x, w1, b1, padding="same"), 0)
    second = np.maximum(co.conv(first, w2, b2, padding="same"), 0)
    pooled, indices = co.max_pool(second, 2, return_indices=True, channels_last=False)
    logits = co.conv(pooled, w3, b3, channels_last=False)
    return logits.reshape(-1, 10), (first, second, pooled, indices)


def gradients(x, labels, parameters):
    """Return the gradient of the mean cross-entropy for each parameter."""
    logits, (first, second, pooled, indices) = forward(x, parameters)
    w1, w2, w3 = parameters[::2]
    odds = np.exp(logits - logits.max(1, keepdims=True))
    grad = (odds / odds.sum(1, keepdims=True) - np.eye(10, dtype=np.float32)[labels]) / len(x)
    grad, *for_w3 = co.conv_backward(grad[:, :, None, None], pooled, w3, channels_last=False)
    grad = co.max_pool_backward(grad, indices, second.shape[2:], 2)
    grad, *for_w2 = co.conv_backward(grad * (second > 0), first, w2, padding="same")
    _, *for_w1 = co.conv_backward(grad * (first > 0), x, w1, padding="same")
    return *for_w1, *for_w2, *for_w3


def main(seed=0):
    digits, rng = load_digits(), np.random.default_rng(seed)
    images = (digits.images[:, None] / 16 - 0.3).astype(np.float32)
    x, held_out, labels, answers = train_test_split(
        images, digits.target, test_size=0.25, random_state=seed, stratify=digits.target
    )
    parameters = initial_parameters(rng)
    velocities = [np.zeros_like(parameter) for parameter in parameters]
    for epoch in range(EPOCHS):
        rate = LEARNING_RATE * (1 - epoch / EPOCHS)
        for batch in np.array_split(rng.permutation(len(x)), len(x) // BATCH):
            slopes = gradients(x[batch], labels[batch], parameters)
            for parameter, velocity, slope in zip(parameters, velocities, slopes, strict=True):
                velocity[...] = MOMENTUM * velocity + slope
                parameter -= rate * velocity
    accuracy = np.mean(forward(held_out, parameters)[0].argmax(1) == answers)
    print(f"accuracy on {len(answers)} held-out digits: {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main()
