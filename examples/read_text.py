"""Print the text in an image or a PDF file, with PaddleOCR on Oarlock.

It needs `pip install "paddleocr==3.7.*"` beside Oarlock, and no PaddlePaddle. On the first run,
paddleocr downloads two PP-OCRv6 networks from Hugging Face or one of its mirrors, and keeps them in
~/.paddlex/official_models. The file that you give it stays on this machine.
"""

import argparse
import sys
from pathlib import Path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--size", choices=["tiny", "small", "medium"], default="medium")
    options = parser.parse_args()
    if not options.file.is_file():
        sys.exit(f"There is no file {options.file}. Give an image or a PDF file.")
    try:
        from paddleocr import PaddleOCR
    except ModuleNotFoundError as error:
        sys.exit(f'{error}. Install Oarlock, and then: pip install "paddleocr==3.7.*"')

    ocr = PaddleOCR(
        text_detection_model_name=f"PP-OCRv6_{options.size}_det",
        text_recognition_model_name=f"PP-OCRv6_{options.size}_rec",
        # Each of these three is one more network, for pages that are turned or bent.
        use_doc_orientation_classify=False,
        use_doc_unwarping=False,
        use_textline_orientation=False,
    )
    for page in ocr.predict_iter(str(options.file)):
        for line in page["rec_texts"]:
            print(line)


if __name__ == "__main__":
    main()
