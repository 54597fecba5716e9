"""The peer for beacons: FlexStack checking and decoding a secured CAM."""

import time

from flexstack.facilities.ca_basic_service.cam_coder import CAMCoder
from flexstack.facilities.ca_basic_service.cam_transmission_management import (
    CooperativeAwarenessMessage,
)
from flexstack.security.certificate import OwnCertificate
from flexstack.security.certificate_library import CertificateLibrary
from flexstack.security.ecdsa_backend import PythonECDSABackend
from flexstack.security.sign_service import SignService
from flexstack.security.sn_sap import ReportVerify, SNSIGNRequest, SNVERIFYRequest
from flexstack.security.verify_service import VerifyService

CAM = 36  # its application id


def _certificate(backend, name, issuer, chain_length):
    fields = {
        "id": ("name", name) if chain_length else ("none", None),
        "cracaId": bytes(3),
        "crlSeries": 0,
        "validityPeriod": {"start": 0, "duration": ("years", 100)},
        "appPermissions": [{"psid": CAM}],
        "verifyKeyIndicator": ("verificationKey", ("ecdsaNistP256", ("fill", None))),
    }
    if chain_length:
        allowed = {"subjectPermissions": ("all", None), "minChainLength": chain_length}
        fields["certIssuePermissions"] = [{**allowed, "chainLengthRange": 0, "eeType": (b"\0", 1)}]
    return OwnCertificate.initialize_certificate(backend, fields, issuer)


def receiver(count=50):
    """A function that gives the CPU for each CAM, from a sender whose ticket is known."""
    backend, coder = PythonECDSABackend(), CAMCoder()
    root = _certificate(backend, "root", None, 2)
    authority = _certificate(backend, "authority", root, 1)
    ticket = _certificate(backend, "", authority, 0)
    library = CertificateLibrary(backend, [root], [authority], [ticket])
    signer, verifier = SignService(backend, library), VerifyService(backend, library)
    signer.add_own_certificate(ticket)
    cam = coder.encode(CooperativeAwarenessMessage().cam)
    request = SNSIGNRequest(len(cam), cam, CAM, 0, b"")
    secured = [signer.sign_cam(request).sec_message for _ in range(count)]

    def measure():
        start_s = time.process_time()
        for message in secured:
            confirmed = verifier.verify(SNVERIFYRequest(0, b"", len(message), message))
            assert confirmed.report == ReportVerify.SUCCESS
            coder.decode(confirmed.plain_message)
        return {"cpu": (time.process_time() - start_s) / count * 1e6}

    return measure
