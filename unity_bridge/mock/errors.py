"""The mock's own error type. It is no BridgeError, because the mock imports nothing of the trainer."""


class MockError(Exception):
    """The user asked for a scene, an argument or a Gymnasium task that the mock cannot play."""
