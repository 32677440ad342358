from support.project import Project

from kaizen_core.repo.checkout import read_checkout


def test_different_edits_in_a_submodule_are_different_code(tmp_path):
    library = Project(tmp_path, {"a.txt": "0"}, name="library")
    project = Project(tmp_path, {"b.txt": "0"})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", library.path, "lib")
    project.commit()
    hashes = []
    for text in "121":
        project.write({"lib/a.txt": text})
        hashes.append(read_checkout(project.path).code_hash())
    assert hashes[0] == hashes[2] != hashes[1]
