"""What a Loader does to the process that it lives in."""

from cases import LoaderCase


class Process(LoaderCase):
    def test_it_loads_no_libtorch_and_leaves_the_thread_pools_alone(self):
        script = self.script("""
            import os, flowrun
            os.environ.pop("OMP_NUM_THREADS", None)
            next(iter(flowrun.Loader("builtin:ssd_voc")))
            maps = open("/proc/self/maps").read()
            print("decoder.so" in maps, "libtorch" in maps, "libc10" in maps, flush=True)
            os.system("echo ${OMP_NUM_THREADS:-unset}")
        """)
        self.assertEqual(self.python(script).split(), ["True", "False", "False", "unset"])

    def test_other_threads_run_and_ctrl_c_is_taken_while_it_waits(self):
        # The stage cannot go on until this program closes the pipe.
        script = self.script("""
            import os, signal, threading, flowrun
            signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
            os.mkfifo("gate")
            loader = flowrun.Loader("g.toml")
            def interrupt():
                global gate
                gate = open("gate", "w")
                os.kill(os.getpid(), signal.SIGINT)
            threading.Thread(target=interrupt).start()
            try:
                next(iter(loader))
            except KeyboardInterrupt:
                print("interrupted at", loader.state_dict()["position"])
            os.remove("gate")
            gate.close()
            print(sum(len(batch["keys"]) for batch in loader))
        """)
        self.numbers(5, 2, "{stage='probe', wait_for='gate', concurrency=1},")
        self.assertEqual(self.python(script).split("\n")[:2], ["interrupted at 0", "5"])

    def test_dropping_it_stops_its_work_and_so_does_the_exit(self):
        script = self.script("""
            import os, time, flowrun
            def start():
                loop = iter(flowrun.Loader("builtin:ssd_voc", set={"train.batcher.queue": 1000}))
                next(loop)
                return loop
            start()
            time.sleep(0.2)
            before = time.process_time()
            time.sleep(0.5)
            print(time.process_time() - before < 0.1)
            busy = start()
        """)
        self.assertEqual(self.python(script), "True\n")

    def test_a_forked_child_is_refused_and_ends(self):
        script = self.script("""
            import os, flowrun
            loader = flowrun.Loader("builtin:ssd_voc", set={"size": 16})
            next(iter(loader))
            if os.fork() == 0:
                try:
                    len(loader)
                except flowrun.Error as error:
                    print(error, flush=True)
                loader.close()
                os._exit(0)
            print(os.wait()[1], len(list(loader)))
        """)
        self.assertRegex(self.python(script), "does not survive a fork(?s:.*)\n0 32\n")
