"""The worker processes of flowrun.DataLoader: their memory, their faults and their end."""

import contextlib
import multiprocessing
import os
import signal
import threading
import time
from pathlib import Path
from unittest import mock

import flowrun
import torch
from dataloader_cases import Calls, DataLoaderCase, Draws, epochs
from flowrun.dataloader.workers import Workers as WorkerGroup
from torch.utils.data import get_worker_info


def large(index):
    return torch.full((64, 128), float(index)), index


def shared_bytes():
    """Of the files that carry batches to this process."""
    files = {}
    for link in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            if "flowrun-batches" in os.readlink(link):
                files[link.stat().st_ino] = 512 * link.stat().st_blocks
    return sum(files.values())


def wait_until_gone(pid):
    with contextlib.suppress(OSError):
        for _ in range(3000):
            if Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z":
                return True
            time.sleep(0.01)
        return False
    return True


class Memory(DataLoaderCase):
    def test_a_few_slots_serve_all_batches_and_kept_labels_hold_none(self):
        labels, most = [], 0
        for images, label in flowrun.DataLoader(Calls(large, 200), 2, num_workers=1):
            self.assertEqual(images[:, -1, -1].tolist(), label.tolist())
            labels.append(label)
            most = max(most, shared_bytes())
        self.assertIn(most // images.nbytes, range(2, 6))
        self.assertEqual(shared_bytes(), images.nbytes)
        del images
        self.assertEqual(shared_bytes(), 0)
        self.assertEqual(torch.cat(labels).tolist(), list(range(200)))

    def test_parts_of_batches_that_are_kept_stay_right_and_use_up_no_descriptors(self):
        for persistent in False, True:
            before = len(os.listdir("/proc/self/fd"))
            loader = flowrun.DataLoader(Calls(large, 100), 2, True, num_workers=2, persistent_workers=persistent)
            kept = [(images[1, 5].numpy(), labels[1]) for _ in range(2) for images, labels in loader]
            loader.close()
            self.assertEqual([row[0] for row, _ in kept], [label for _, label in kept])
            self.assertLess(len(os.listdir("/proc/self/fd")) - before, 25)

    def test_a_forked_process_keeps_its_batch_until_it_ends(self):
        def check(images):
            has_ended.wait()
            os._exit(images.count_nonzero().item() > 0)

        context = multiprocessing.get_context("fork")
        has_ended = context.Event()
        loop = iter(flowrun.DataLoader(Calls(lambda index: large(index)[0], 12), num_workers=1))
        process = context.Process(target=check, args=[next(loop)])
        process.start()
        self.assertEqual([images[0, 0, 0].item() for images in loop], list(range(1, 12)))
        has_ended.set()
        process.join()
        self.assertEqual(process.exitcode, 0)
        for thread in threading.enumerate():
            if thread.name == "flowrun-fork":
                thread.join(10)
        del loop
        self.assertEqual(shared_bytes(), 0)


class Workers(DataLoaderCase):
    def tearDown(self):
        self.assertEqual(multiprocessing.active_children(), [])

    def test_worker_init_fn_gets_the_users_dataset(self):
        def init(number):
            worker = get_worker_info()
            worker.dataset.function = lambda index: [number, worker.num_workers, worker.seed == torch_seed]
            torch_seed = torch.initial_seed()

        loader = flowrun.DataLoader(Calls(None, 3), None, num_workers=2, worker_init_fn=init)
        self.assertEqual(list(loader), [[0, 2, True], [1, 2, True], [0, 2, True]])

    def test_workers_see_a_changed_dataset_unless_they_persist(self):
        for persistent, expected in (False, [[-1]]), (True, [[1]]):
            loader = flowrun.DataLoader(Calls(abs), sampler=[1], num_workers=1, persistent_workers=persistent)
            epochs(loader)
            loader.dataset.function = lambda index: -index
            self.assertEqual(epochs(loader), expected)
        del loader

    def test_an_exception_keeps_its_type_names_the_sample_and_lets_the_loop_go_on(self):
        def divide(index):
            return 6 // (index - 3)

        for workers in (0, 2):
            loop = iter(flowrun.DataLoader(Calls(divide, 6), 2, num_workers=workers))
            self.assertEqual(next(loop).tolist(), [-2, -3])
            with self.assertRaisesRegex(ZeroDivisionError, r"at sample 3(?s:.*)in divide"):
                next(loop)
            self.assertEqual([batch.tolist() for batch in loop], [[6, 3]])

    def test_no_fault_ends_an_epoch_in_silence(self):
        for dataset, arguments, kind, message in (
            (Calls(lambda index: next(iter(()))), {}, flowrun.Error, "at sample 0(?s:.*)StopIteration"),
            (Calls(lambda index: threading.Lock()), {"collate_fn": list}, TypeError, "while worker 0 sent a batch"),
            (Calls(torch.zeros), {}, RuntimeError, r"the collation of the samples \[0, 1\]"),
            (Draws(), {"worker_init_fn": lambda number: [][0]}, IndexError, "worker_init_fn of worker 0"),
            (Calls(lambda index: os._exit(3)), {}, flowrun.Error, r"worker 0 \(pid \d+\) ended with status 3"),
            (Calls(lambda index: signal.pause()), {"timeout": 0.05}, flowrun.Error, "no batch has come in 0.05 s"),
        ):
            with self.subTest(message), self.assertRaisesRegex(kind, message):
                list(flowrun.DataLoader(dataset, 2, num_workers=1, **arguments))

    def test_a_killed_worker_is_named_while_another_is_awaited(self):
        def sample(index):
            return signal.pause() if index == 0 else os.kill(os.getpid(), signal.SIGKILL)

        loop = iter(flowrun.DataLoader(Calls(sample), num_workers=2))
        with self.assertRaisesRegex(flowrun.Error, r"worker 1 \(pid \d+\) was killed by signal 9\n  .*memory"):
            next(loop)
        with self.assertRaisesRegex(flowrun.Error, "this loop has ended with an exception"):
            next(loop)

    def test_ctrl_c_ends_a_worker_that_is_stuck_and_the_state_stays_good(self):
        def sample(index):
            if index == 1:
                signal.signal(signal.SIGTERM, signal.SIG_IGN)
                is_awaited.wait()
                os.kill(os.getppid(), signal.SIGINT)
                signal.pause()
            return index

        def take(*arguments, plain=WorkerGroup._take):
            is_awaited.set()  # no sooner, or the interrupt might arrive outside the loader
            return plain(*arguments)

        is_awaited = multiprocessing.Event()
        self.addCleanup(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
        loader = flowrun.DataLoader(Calls(sample, 3), num_workers=1, persistent_workers=True)
        loop = iter(loader)
        next(loop)
        with self.assertRaises(KeyboardInterrupt), mock.patch.object(WorkerGroup, "_take", take):
            next(loop)
        loader.dataset.function = abs
        loader.load_state_dict(loader.state_dict())
        self.assertEqual(epochs(loader), [[1], [2]])
        loader.close()

    def test_workers_end_when_the_loops_process_is_killed(self):
        def program():
            loop = iter(
                flowrun.DataLoader(Calls(lambda index: os.getpid() if index < 2 else signal.pause()), num_workers=2)
            )
            sender.send([next(loop).item(), next(loop).item()])
            os.kill(os.getpid(), signal.SIGKILL)

        receiver, sender = multiprocessing.Pipe(duplex=False)
        process = multiprocessing.get_context("fork").Process(target=program)
        process.start()
        sender.close()
        self.assertEqual([wait_until_gone(pid) for pid in receiver.recv()], [True, True])
        process.join()
