from motionmodel.cli.options import Device
from motionmodel.cli.reporting import say


def command(device: Device = None) -> None:
    """Name the device that jobs will use, after a trial computation on it."""
    from motionmodel.workflows import describing

    say(describing.device(describing.DeviceRequest(device)).description)
