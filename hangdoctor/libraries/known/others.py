"""Libraries of which little more than the name is known. It tells their frames from the user's in a short path."""

from hangdoctor.libraries.spec import Library

_STORAGE_AND_NETWORK = "PIL boto3 botocore cv2 fsspec gcsfs h5py httpcore psutil pyarrow requests s3fs safetensors"
_OTHERS = """aiohttp anyio apex click comet_ml detectron2 diffusers fairscale fairseq fastai fire httpx huggingface_hub
hydra ignite jax loguru matplotlib mlflow mmcv mmengine monai mpi4py pandas peft polars ray scipy sentry_sdk sklearn
tensorflow timm torchaudio torchmetrics torchvision tornado traitlets triton trl typer vllm wandb"""

LIBRARY = Library(
    packages=f"{_STORAGE_AND_NETWORK} {_OTHERS}",
    without_callbacks=_STORAGE_AND_NETWORK,
)
