import ssl

import trustme

from curfew.gateway.fence.authority import Authority


def test_the_bundle_has_what_the_system_keeps_in_a_file_or_in_a_folder(tmp_path, monkeypatch):
    folder, bundle = tmp_path / "certs", tmp_path / "ca.pem"
    folder.mkdir()
    trustme.CA(organization_name="In the file").cert_pem.write_to_path(tmp_path / "cert.pem")
    trustme.CA(organization_name="In the folder").cert_pem.write_to_path(folder / "0a1b2c3d.0")
    (folder / "deadbeef.0").symlink_to("removed.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
    monkeypatch.setenv("SSL_CERT_DIR", str(folder))

    Authority(tmp_path, bundle, ssl.create_default_context())

    trusted = ssl.create_default_context(cafile=bundle).get_ca_certs()
    assert sorted(one["subject"][0][0][1] for one in trusted) == ["Curfew", "In the file", "In the folder"]
