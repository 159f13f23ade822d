import numpy  # noqa: F401 (it loads a BLAS)

from mmmcia.utils.settings import _libraries, one_blas_thread


def blas_threads():
    return {library["num_threads"] for library in _libraries().select(user_api="blas").info()}


def test_a_setting_holds_until_its_last_user_leaves():
    with _libraries().limit(limits=2, user_api="blas"):
        with one_blas_thread:
            with one_blas_thread:
                assert blas_threads() == {1}
            assert blas_threads() == {1}
        assert blas_threads() == {2}
