"""Libraries of which little more than the name is known. It tells their frames from the user's in a short path."""

from hangdoctor.libraries.spec import Library

_STORAGE_AND_NETWORK = """PIL boto3 botocore cv2 fsspec gcsfs h5py httpcore lmdb psutil pyarrow requests
s3fs safetensors tokenizers urllib3"""
_OTHERS = """aiohttp anyio apex click comet_ml dask detectron2 diffusers fairscale fairseq fastai fire grpc httpx
huggingface_hub hydra ignite jax loguru matplotlib mlflow mmcv mmengine monai mpi4py numba pandas peft polars ray scipy
sentry_sdk sklearn tensorflow timm torchaudio torchmetrics torchvision tornado traitlets triton trl typer vllm wandb
webdataset"""

LIBRARY = Library(
    packages=f"{_STORAGE_AND_NETWORK} {_OTHERS}",
    without_callbacks=_STORAGE_AND_NETWORK,
    # Dask's cluster.
    common_names={"distributed": "dask dask.* distributed.client distributed.deploy.* distributed.nanny"},
)
