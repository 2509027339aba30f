"""Data from S3, a web server and the hub is the data from a disk."""

import io
import json
import os
import shutil
import subprocess
import tarfile

import flowrun
import tomllib
import torch
from parquet_cases import picture, write_data_set
from remote_cases import Hub, RemoteCase, Server

DECODED = "{stage='decoder'}, {stage='random_crop'}, {stage='resize', size=16},"


class SameBatches(RemoteCase):
    def compare(self, keys, local, *remotes, between=DECODED, batches=3):
        def dump(root):
            return self.dump(self.graph(f"{keys.format(root)}, shuffle=true", between), batches)

        expected = dump(local)
        for remote in remotes:
            with self.subTest(keys=keys, remote=remote):
                self.assert_same(dump(remote), expected)

    def test_every_reader_of_folders(self):
        exports = self.demo("exports")
        for stage, folder, keys in (
            ("voc_reader", self.demo("devkit") / "VOC2007", ""),
            ("folder_reader", self.demo("figures") / "val", ""),
            ("coco_reader", exports / "coco", ", split='val'"),
            ("yolo_reader", exports / "yolo", ", split='val'"),
            ("csv_reader", self.demo("table"), ", split='val'"),
            ("mask_reader", self.demo("cells"), ""),
            ("pack_reader", exports / "shards", ", split='val'"),
        ):
            self.compare(f"stage='{stage}', root='{{}}'{keys}", folder, self.upload(folder))

    def test_labelme_arrays_and_text(self):
        for number in range(9):
            shape = {"label": "a", "shape_type": "rectangle", "points": [[1, 1], [9 + number % 3, 9]]}
            about = {"shapes": [shape], "imagePath": f"../img/{number} ä+.png", "imageWidth": 16, "imageHeight": 16}
            for name, contents in (
                (f"img/{number} ä+.png", picture(number)["bytes"]),
                (f"json/n{number}.json", json.dumps(about).encode()),
            ):
                (self.folder / "drawn" / name).parent.mkdir(parents=True, exist_ok=True)
                (self.folder / "drawn" / name).write_bytes(contents)
        drawn, spots, phrases = self.folder / "drawn", self.demo("spots"), self.demo("phrases")
        self.compare("stage='labelme_reader', root='{}'", drawn, self.upload(drawn))
        self.compare("stage='mat_reader', root='{}', split='val'", spots, self.upload(spots), between="")
        url = self.upload(phrases)
        text = "stage='text_reader', source='{0}/val.source', target='{0}/val.target'"
        self.compare(text, phrases, url, self.over_http(url), between="")

    def test_a_reader_in_python(self):
        (self.folder / "rows").mkdir()
        for number in range(24):
            (self.folder / f"rows/{number}").write_text(str(3 * number))
        self.script("""
            from dataclasses import dataclass
            from pathlib import Path

            import flowrun

            @flowrun.stage("rows", makes={"value": "data"})
            @dataclass
            class Rows:
                root: Path

                def count(self):
                    return 24

                def read(self, index, sample):
                    sample.add("value", "data", int(flowrun.read_file(self.root / str(index))))
        """).rename(self.folder / "rows.py")
        os.environ["FLOWRUN_PLUGIN_PATH"] = str(self.folder)
        url = self.upload(self.folder / "rows")
        self.compare("stage='rows', root='{}'", self.folder / "rows", url, self.over_http(url), between="")

    def pack(self):
        data = write_data_set(self.folder / "set", noise=100_000)
        graph = self.graph(f"stage='parquet_reader', root='{data}', split='train'")
        self.run_flowrun("pack", graph, "--out", "packed", "--shard-size", "3 MiB")
        return self.folder / "packed"

    def test_packs_and_parquet_from_s3_and_a_web_server(self):
        pack = self.pack()
        url = self.upload(pack)
        for window in ("", ", shuffle_window='3 MiB'"):
            keys = f"stage='pack_reader', root='{{}}', split='train'{window}"
            self.compare(keys, pack, url, self.over_http(url), batches=18)
        data, url = self.folder / "set", self.upload(self.folder / "set")
        keys = "stage='parquet_reader', root='{}', split='train', shuffle_window='3 MB'"
        files = self.over_http(url) + "/data/train-0000{0..1}-of-00002.parquet"
        self.compare(keys, data, url, files, batches=18)
        # A web server may answer with a refusal for anything but a file.
        asked = {path for _, path, headers in self.proxy.requests if "Authorization" not in headers}
        self.assertEqual([path for path in asked if not (self.folder / path.split("/", 3)[3]).is_file()], [])

    def test_a_tar_whose_members_lie_apart_is_not_read_in_blocks(self):
        (self.folder / "apart").mkdir()
        with tarfile.open(self.folder / "apart/train.tar", "w") as shard:
            for suffix, make in (("png", lambda it: picture(it, noise=90_000)["bytes"]), ("cls", lambda _: b"1")):
                for number in range(24):
                    member = tarfile.TarInfo(f"{number}.{suffix}")
                    member.size = len(contents := make(number))
                    shard.addfile(member, io.BytesIO(contents))
        keys, folder = "stage='pack_reader', root='{}'", self.folder / "apart"
        self.compare(keys, folder, self.upload(folder))
        self.assertLess(sum(self.proxy.sizes), 4 * (folder / "train.tar").stat().st_size)
        windowed = self.graph(keys.format(folder) + ", shuffle=true, shuffle_window='2 MiB'")
        self.assertIn("lie far apart", self.run_flowrun(windowed, status=2).stderr)

    def test_compressed_shards(self):
        plain = self.demo("exports") / "shards"
        for program, suffix in (("gzip", "gz"), ("zstd", "zst")):
            folder = self.folder / program
            folder.mkdir()
            for shard in plain.glob("*.tar"):
                packed = subprocess.run([program, "-c", shard], capture_output=True, check=True).stdout
                (folder / f"{shard.name}.{suffix}").write_bytes(packed)
            self.compare("stage='pack_reader', root='{}', split='val'", plain, folder, self.upload(folder))
            shard = next(folder.glob("val*"))
            shard.write_bytes(shard.read_bytes()[:-20])
            refused = self.run_flowrun(self.graph(f"stage='pack_reader', root='{folder}', split='val'"), status=2)
            self.assertRegex(refused.stderr, f"(?s){shard.name}.*cut short")

    def test_the_hub_gets_the_token_and_the_host_of_its_files_does_not(self):
        data = write_data_set(self.folder / "set")
        hub = self.enterContext(Hub(data))
        os.environ.update(HF_ENDPOINT=hub.url, HF_TOKEN=hub.TOKEN)
        keys = "stage='parquet_reader', root='{}', split='train'"
        self.compare(keys, data, "hf://datasets/own/set")
        self.assertGreater(len(hub.files.requests), 10)
        self.assertEqual(
            [headers["Authorization"] for _, _, headers in hub.files.requests if "Authorization" in headers], []
        )
        self.assertEqual(sum("/resolve/" in path for _, path, _ in hub.requests), 2)

        # A signed link expires.
        serve = hub.files.respond
        hub.files.respond = lambda request: (
            setattr(hub, "signature", str(len(hub.files.requests) // 9)),
            serve(request),
        )
        shutil.rmtree(self.cache / "remote")
        self.compare(keys, data, "hf://datasets/own/set/data")
        hub.files.respond = serve
        self.assertIn("found Parquet files", self.run_flowrun("init", "hf://datasets/own/set", "--no-timing").stdout)
        os.environ["HF_TOKEN"] = "hf_wrong"
        refused = self.run_flowrun(self.graph(keys.format("hf://datasets/own/set")), status=1)
        self.assertRegex(refused.stderr, "(?s)hf://datasets/own/set.*401.*HF_TOKEN")
        self.assertNotIn("hf_wrong", refused.stderr)

    def test_a_listing_of_several_pages_is_whole(self):
        for number in range(1100):
            (self.folder / f"many/{number % 40 // 39}").mkdir(parents=True, exist_ok=True)
            (self.folder / f"many/{number % 40 // 39}/{number}.png").write_bytes(picture(number, (1, 1))["bytes"])
        self.compare("stage='folder_reader', root='{}'", self.folder / "many", self.upload(self.folder / "many"))
        self.assertEqual(sum("continuation-token" in path for _, path, _ in self.proxy.requests), 1)
        self.assertLess(sum(method == "HEAD" for method, _, _ in self.proxy.requests), 5)

    def test_each_byte_is_fetched_once_by_all_ranks_and_the_cache_keeps_its_size(self):
        pack = self.pack()
        size = sum(file.stat().st_size for file in pack.glob("train*"))
        graph = self.graph(f"stage='pack_reader', root='{self.upload(pack)}', shuffle=true, shuffle_window='2 MiB'")
        self.run_flowrun(graph, "--set", f"run.storage_cache={size // 3}")
        self.assertTrue(0.99 * size < sum(self.proxy.sizes) < 1.01 * size)
        self.assertTrue(size / 8 < sum(file.stat().st_size for file in (self.cache / "remote").iterdir()) < size / 3)

        # A second epoch finds what the first has kept.
        shutil.rmtree(self.cache / "remote")
        self.proxy.sizes.clear()
        self.run_flowrun(graph, "--set", f"run.storage_cache={size // 2}", "--set", "run.epochs=2")
        self.assertLess(sum(self.proxy.sizes), 1.8 * size)

        shutil.rmtree(self.cache / "remote")
        self.proxy.sizes.clear()
        ranks = [self.start(graph, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for _ in range(3)]
        self.assertEqual([rank.wait() for rank in ranks], [0] * 3)
        self.assertLess(sum(self.proxy.sizes), 1.01 * size)

        # What a kill or a crash leaves behind is fetched again.
        expected = self.dump(graph, 15)
        for number, file in enumerate(sorted((self.cache / "remote").iterdir())):
            file.write_bytes(file.read_bytes()[:-9] if number % 2 else bytes(file.stat().st_size))
        self.assert_same(self.dump(graph, 15), expected)

    def test_reads_are_signed_without_the_sdk_which_takes_over_if_that_is_refused(self):
        for number in range(24):
            (self.folder / "odd/a b").mkdir(parents=True, exist_ok=True)
            (self.folder / f"odd/a b/{number} ä+%20=&?#.png").write_bytes(picture(number)["bytes"])
        keys, url = "stage='folder_reader', root='{}'", self.upload(self.folder / "odd")

        def readers():
            return {headers["User-Agent"][:7] for _, _, headers in self.proxy.requests if "Range" in headers}

        self.compare(keys, self.folder / "odd", url)
        self.assertEqual(readers(), {"flowrun"})
        shutil.rmtree(self.cache / "remote")
        respond = self.proxy.respond
        self.proxy.respond = lambda it: it.answer(403) if it.headers["User-Agent"] == "flowrun" else respond(it)
        self.compare(keys, self.folder / "odd", url)
        self.assertEqual(readers(), {"flowrun", "aws-sdk"})

    def test_a_new_loader_sees_a_changed_object_past_the_cache(self):
        def levels():
            graph = self.graph(f"stage='folder_reader', root='s3://{self.place}'")
            return [torch.from_dlpack(batch["image"]).flatten()[0].item() for batch in flowrun.Loader(graph)]

        for level in (1, 2):
            self.server.put(f"{self.place}/a/1.ppm", b"P6 1 1 255 " + bytes([level, 0, 0]))
            self.assertEqual([round(it) for it in levels()], [level])

    def test_each_loader_has_its_own_limit_and_may_push_out_what_the_last_has_cached(self):
        for number in range(48):
            self.server.put(f"{self.place}/{number // 40}/a/{number}.png", picture(number, noise=9000)["bytes"])
        script = self.script("""
            import sys, flowrun
            for graph, limit in zip(sys.argv[1::2], sys.argv[2::2]):
                list(flowrun.Loader(graph, set={"run.storage_cache": limit}))
        """)
        large, small = (self.graph(f"stage='folder_reader', root='s3://{self.place}/{it}'") for it in (0, 1))

        def ranges(folder, *turns):
            shutil.rmtree(self.cache / "remote", ignore_errors=True)
            self.proxy.requests.clear()
            self.python(script, *turns)
            return sum(f"/{folder}/a/" in path and "Range" in headers for _, path, headers in self.proxy.requests)

        # The first loader may still be reading ahead, and push a few out.
        self.assertLess(ranges(1, large, "300 KiB", *4 * [small, "300 KiB"]), 3 * 8)
        self.assertEqual(ranges(0, small, "0 KiB", large, "1 GiB", large, "1 GiB"), 40)

    def test_init_and_check_take_a_url(self):
        url = self.upload(self.pack())
        os.environ["HF_HUB_OFFLINE"] = "1"
        self.run_flowrun("init", url + "/", "--no-timing")
        graph = tomllib.loads((self.folder / "packed.toml").read_text())
        self.assertEqual((graph["vars"]["data"], graph["train"][0]["shuffle_window"]), (url, "256 MiB"))
        self.run_flowrun(
            "check", self.graph(f"stage='parquet_reader', root='{self.upload(self.folder / 'set')}', split='val'")
        )


class Refusals(RemoteCase):
    def refusal(self, root, status=1, stage="folder_reader"):
        return self.run_flowrun(self.graph(f"stage='{stage}', root='{root}'"), status=status).stderr

    def test_credentials_a_bucket_and_a_folder_that_are_wrong(self):
        self.assertRegex(
            self.refusal("s3://no-such-bucket/x"), "(?s)s3://no-such-bucket/x.*NoSuchBucket.*bucket's name"
        )
        self.assertIn(f"there is no folder s3://{self.place}", self.refusal(f"s3://{self.place}", 2))
        os.environ["AWS_SECRET_ACCESS_KEY"] = "a-wrong-secret"
        message = self.refusal(f"s3://{self.place}")
        self.assertRegex(message, "(?s)403 SignatureDoesNotMatch.*check the credentials")
        self.assertNotIn("a-wrong-secret", message)
        del os.environ["AWS_SECRET_ACCESS_KEY"], os.environ["AWS_ACCESS_KEY_ID"]
        self.assertIn("no credentials were found", self.refusal(f"s3://{self.place}"))

    def test_a_profile_names_the_keys_and_the_server(self):
        key, secret = map(os.environ.pop, ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"))
        (self.folder / "keys").write_text(f"[lab]\naws_access_key_id = {key}\naws_secret_access_key = {secret}\n")
        (self.folder / "config").write_text(f"[profile lab]\nendpoint_url = {os.environ.pop('AWS_ENDPOINT_URL')}\n")
        os.environ.update(AWS_PROFILE="lab", AWS_SHARED_CREDENTIALS_FILE=str(self.folder / "keys"))
        # Should the profile be ignored, the request for Amazon's server goes to a closed port here.
        os.environ.update(AWS_CONFIG_FILE=str(self.folder / "config"), https_proxy="http://127.0.0.1:1")
        self.server.put(f"{self.place}/a/1.png", picture(1)["bytes"])
        self.assertEqual(len(self.dump(self.graph(f"stage='folder_reader', root='s3://{self.place}'"), 1)), 1)

    def test_a_url_with_a_secret_is_refused_without_repeating_it(self):
        for url in (f"http://me:hush@127.0.0.1:{self.proxy.server_port}/a.tar", f"{self.proxy.url}/a.tar?sign=hush"):
            for words in (
                [self.graph(f"stage='pack_reader', root='{url}'")],
                ["init", url],
                ["builtin:resnet50", "--set", f"data={url}"],
            ):
                message = self.run_flowrun(*words, status=2).stderr
                self.assertIn(".netrc", message)
                self.assertNotIn("hush", message)
        os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:hush@127.0.0.1:{self.proxy.server_port}"
        self.assertRegex(self.refusal(f"s3://{self.place}"), "^(?!.*hush).*has a login")
        self.assertEqual(self.proxy.requests, [])

    def test_s3_follows_no_redirect(self):
        other = self.enterContext(Server(lambda request: request.answer(404)))
        self.proxy.respond = lambda request: request.answer(307, headers={"Location": other.url + request.path})
        self.assertIn("307", self.refusal(f"s3://{self.place}"))
        self.assertEqual(other.requests, [])

    def test_what_a_web_server_cannot_do(self):
        self.assertIn("lists no folders", self.refusal(f"{self.proxy.url}/{self.place}", 2))
        self.assertIn("does not read gs://", self.refusal("gs://bucket/x", 2))
        contents = (write_data_set(self.folder / "set", noise=9000) / "data/train-00000-of-00002.parquet").read_bytes()
        headers = {"ETag": "1"}
        plain = self.enterContext(Server(lambda request: request.answer(200, contents, headers)))
        self.assertIn("takes no range requests", self.refusal(f"{plain.url}/a.parquet", stage="parquet_reader"))
        headers.clear()
        self.assertIn("neither an ETag nor a date", self.refusal(f"{plain.url}/a.parquet", stage="parquet_reader"))
