"""Opening a lesson

Each is opened in a new process that has only the empty window, with software OpenGL.
"""

import json
import subprocess
import sys
import time

from Testing.benchmarks.rows import Row


def _measure(number):
    from motionmodel.standalone import supply_qt

    supply_qt()
    from PySide6.QtWidgets import QApplication

    from motionmodel.standalone.application import start
    from motionmodel.standalone.window import Window

    application = QApplication(["motionmodel", "-platform", "offscreen"])
    window = Window(start())
    window.resize(1400, 900)
    window.show()
    window.settle()
    wall, processor = time.perf_counter(), time.process_time()
    from motionmodel.lessons import LESSONS
    from motionmodel.lessons.lesson import Slider
    from motionmodel.panels.lessons.panel import LessonsPanel

    panel = LessonsPanel(window.host, number)
    panel.enter()
    panel.start()
    panel.tasks.wait()
    window.settle()
    found = {"open": time.perf_counter() - wall, "processor": time.process_time() - processor, "moves": []}
    for control in LESSONS[number].controls:
        if isinstance(control, Slider):
            started = time.perf_counter()
            panel.page.editors[control.name].value = control.high
            panel.tasks.wait()
            window.settle()
            found["moves"].append(1000 * (time.perf_counter() - started))
            panel.page.reset()
            panel.tasks.wait()
            window.settle()
    print(json.dumps(found))
    panel.cleanup()
    window.shut_down()
    application.quit()


def run():
    from motionmodel.lessons import LESSONS

    for number, kind in enumerate(LESSONS):
        command = [sys.executable, "-m", "Testing.benchmarks.bench_lessons", str(number)]
        found = json.loads(subprocess.run(command, capture_output=True, check=True, text=True).stdout.splitlines()[-1])
        yield Row(f"{kind.title}: opening from cold, imports and first drawing included", found["open"], "s", at_most=5)
        yield Row(f"{kind.title}: processor time of that", found["processor"], "s")
        yield Row(f"{kind.title}: slowest slider, until drawn", max(found["moves"]), "ms", at_most=500)


if __name__ == "__main__":
    _measure(int(sys.argv[1]))
