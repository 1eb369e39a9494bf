"""The networks and pipelines of paddlex that are checked, and the page that they read."""

from typing import Any, NamedTuple

import cv2
import numpy as np

LAYOUT_LABELS = ["text", "paragraph_title", "image", "table", "formula", "seal"]
TABLE_TOKENS = ["<tr>", "</tr>", "<td></td>"]
FORMULA_TOKENS = ["<s>", "<pad>", "</s>", "<unk>", *(f"x_{i}" for i in range(996))]


class Network(NamedTuple):
    """`source` is a class of paddlex or a configuration of PaddleDetection, and takes `settings`.

    A size of None is open. The pipelines also get the export under the names in `stands_for`.
    """

    kind: str
    source: str
    settings: dict[str, Any] = {}  # noqa: RUF012 - Nothing changes it.
    size: tuple[int | None, int | None] = (None, None)
    stands_for: str = ""


def lcnet_v4(stem, strides, *stages, stem_type="large"):
    """A stage is its width, and for each block whether it has squeeze-excitation."""
    blocks, inputs = [], stem[-1]
    for stride, (width, excited) in zip(strides, stages, strict=True):
        first, *rest = (mark == "+" for mark in excited)
        blocks.append(
            [[3, inputs, width, stride, first], *([3, width, width, 1, each] for each in rest)]
        )
        inputs = width
    return {"stem_channels": [3, *stem], "stem_type": stem_type, "block_configs": blocks}


PAGE_STRIDES, LINE_STRIDES = (1, 2, 2, 2), (1, 1, [2, 1], [2, 1])
MEDIUM_LINES = (128, "+"), (256, "--+"), (512, "-+-+-+-"), (768, "-+-")
TINY_LINES = (48, "+"), (48, "-"), (96, "-+-"), (160, "-+--")
TINY_PAGES = (32, "+-"), (48, "-+-"), (64, "-+-+-"), (160, "-+-")
MOBILE_LINES = [  # Kernel, inputs, outputs, stride and squeeze-excitation.
    [(3, 16, 32, 1, False)],
    [(3, 32, 64, 1, False)],
    [(3, 64, 128, (2, 1), False)],
    [(3, 128, 256, (1, 2), False), (5, 256, 256, 1, False)],
    [(5, 256, 512, (2, 1), True), (5, 512, 512, (2, 1), False)],
]
SHORT_VIT = {"num_hidden_layers": 2, "global_attn_indexes": [1], "image_size": 256}
SHORT_MBART = {"decoder_layers": 2, "vocab_size": len(FORMULA_TOKENS)}
SHORT_LAYOUT = {"decoder_layers": 2, "num_queries": 40}
SHORT_RESNET = {"ResNet": {"depth": 18}}
SHORT_RTDETR = {
    "RTDETRTransformer": {"num_decoder_layers": 2, "num_queries": 40},
    "DETRPostProcess": {"num_top_queries": 40},
}
FEW_REGIONS = {"RPNHead": {"test_proposal": {"pre_nms_top_n": 200, "post_nms_top_n": 20}}}
LINE, SQUARE = (48, None), (192, 192)

# fmt: off
NETWORKS = {
    "PP-OCRv6_medium_det": Network("text_detection", "PPOCRV6MediumDet"),
    "PP-OCRv6_medium_rec": Network("text_recognition", "PPOCRV6SmallRec", {
        "backbone_config": lcnet_v4((64, 128), LINE_STRIDES, *MEDIUM_LINES),
        "hidden_size": 192, "mlp_ratio": 4.0,
    }, LINE),
    "PP-OCRv6_small_det": Network("text_detection", "PPOCRV6SmallDet"),
    "PP-OCRv6_small_rec": Network("text_recognition", "PPOCRV6SmallRec", {}, LINE),
    "PP-OCRv6_tiny_det": Network("text_detection", "PPOCRV6SmallDet", {
        "backbone_config": lcnet_v4((16, 32), PAGE_STRIDES, *TINY_PAGES),
        "layer_list_out_channels": [32, 48, 64, 160], "neck_out_channels": 64,
        "dilated_kernel_size": 5,
    }, stands_for="PP-OCRv4_server_det PP-OCRv4_server_seal_det"),
    "PP-OCRv6_tiny_rec": Network("text_recognition", "PPOCRV6TinyRec", {
        "backbone_config": lcnet_v4((24, 48), LINE_STRIDES, *TINY_LINES, stem_type="small"),
        "hidden_size": 80,
    }, LINE, "PP-OCRv4_server_rec PP-OCRv4_server_rec_doc"),
    "PP-OCRv5_server_det": Network("text_detection", "PPOCRV5ServerDet"),
    "PP-OCRv5_server_rec": Network("text_recognition", "PPOCRV5ServerRec", {}, LINE),
    "PP-OCRv5_mobile_det": Network("text_detection", "PPOCRV5MobileDet", {
        "backbone_config": {"divisor": 16, "scale": 0.75, "conv_symmetric_num": 1},
    }),
    "PP-OCRv5_mobile_rec": Network("text_recognition", "PPOCRV5MobileRec", {
        "backbone_config": {
            "divisor": 16, "scale": 0.95, "conv_symmetric_num": 1, "block_configs": MOBILE_LINES,
        },
    }, LINE),
    "PP-LCNet_x1_0_doc_ori": Network("image_classification", "PPLCNet", {
        "num_labels": 4,
    }, (224, 224)),
    "PP-LCNet_x1_0_textline_ori": Network("image_classification", "PPLCNet", {
        "num_labels": 2,
    }, (80, 160), "PP-LCNet_x1_0_table_cls"),
    "UVDoc": Network("image_unwarping", "UVDocNet", {"upsample_size": [178, 122]}),
    "SLANet_plus": Network("table_structure_recognition", "SLANet", {
        "out_channels": len(TABLE_TOKENS) + 2,
    }, (244, 244)),
    "SLANeXt_wired": Network("table_structure_recognition", "SLANeXt", {
        "out_channels": len(TABLE_TOKENS) + 2, "vision_config": SHORT_VIT,
    }, (256, 256), "SLANeXt_wireless"),
    "PP-FormulaNet_plus-L": Network("formula_recognition", "PPFormulaNet", {
        "vision_config": SHORT_VIT, "text_config": SHORT_MBART,
    }, (256, 256), "PP-FormulaNet_plus-M"),
    "PP-DocLayoutV2": Network("object_detection", "PPDocLayoutV2", {
        **SHORT_LAYOUT, "reading_order_config": {"num_hidden_layers": 1},
        "class_thresholds": [0.5] * 25, "class_order": [i % 20 for i in range(25)],
    }, SQUARE),
    "PP-DocLayoutV3": Network("object_detection", "PPDocLayoutV3", SHORT_LAYOUT, SQUARE),
    "PP-DocLayout_plus-L": Network(
        "ppdet", "rtdetr/rtdetr_hgnetv2_l_6x_coco", SHORT_RTDETR, SQUARE,
        """PP-DocLayout-L PP-DocBlockLayout RT-DETR-H_layout_17cls RT-DETR-L_wired_table_cell_det
        RT-DETR-L_wireless_table_cell_det""",
    ),
    "RT-DETR-R18": Network("ppdet", "rtdetr/rtdetr_r18vd_6x_coco", SHORT_RTDETR, SQUARE),
    "PicoDet-S": Network("ppdet", "picodet/picodet_s_320_coco_lcnet", {}, (320, 320)),
    "PicoDet_layout_1x": Network(
        "ppdet", "picodet/legacy_model/application/layout_analysis/picodet_lcnet_x1_0_layout",
        {}, (256, 192),
    ),
    "PP-YOLOE_plus_SOD-L": Network("ppdet", "smalldet/ppyoloe_plus_sod_crn_l_80e_coco", {
        "depth_mult": 0.33, "width_mult": 0.5, "CustomCSPPAN": {"num_layers": 1},
    }, SQUARE),
    "PP-YOLOE-R-L": Network("ppdet", "rotate/ppyoloe_r/ppyoloe_r_crn_s_3x_dota", {
        "PPYOLOERHead": {"nms": {"nms_top_k": 50}},  # Of thousands, some overlap just at the limit.
    }, SQUARE),
    "YOLOX-N": Network("ppdet", "yolox/yolox_nano_300e_coco", {}, SQUARE),
    "YOLOv3-MobileNetV3": Network(
        "ppdet", "yolov3/yolov3_mobilenet_v3_large_270e_coco", {}, SQUARE
    ),
    "YOLOv3-ResNet50_vd_DCN": Network(
        "ppdet", "yolov3/yolov3_r50vd_dcn_270e_coco", SHORT_RESNET, SQUARE
    ),
    "FCOS-ResNet50": Network("ppdet", "fcos/fcos_r50_fpn_1x_coco", SHORT_RESNET),
    "CenterNet-DLA-34": Network("ppdet", "centernet/centernet_dla34_140e_coco", {}, SQUARE),
    "DETR-R50": Network("ppdet", "detr/detr_r50_1x_coco", {
        **SHORT_RESNET, "DETRTransformer": {"num_encoder_layers": 1, "num_decoder_layers": 2},
    }),
    "FasterRCNN-ResNet50": Network("ppdet", "faster_rcnn/faster_rcnn_r50_1x_coco", FEW_REGIONS),
    "Cascade-FasterRCNN-ResNet50-FPN": Network(
        "ppdet", "cascade_rcnn/cascade_rcnn_r50_fpn_1x_coco", SHORT_RESNET | FEW_REGIONS
    ),
    "FasterRCNN-Swin-Tiny-FPN": Network(
        "ppdet", "faster_rcnn/faster_rcnn_swin_tiny_fpn_1x_coco",
        {"SwinTransformer": {"pretrained": ""}, **FEW_REGIONS}, SQUARE,
    ),
}
# fmt: on

# Each pipeline runs with its own configuration and these arguments of `predict`, and must reach the
# networks that are named. An unwarped page is rounded to bytes, where the least error may be 1/255.
AS_IT_LIES = {"use_doc_unwarping": False, "use_doc_orientation_classify": False}
PIPELINES = {
    "OCR": (AS_IT_LIES | {"text_det_box_thresh": 0.3}, "_det textline _rec"),
    "doc_preprocessor": ({}, "doc_ori UVDoc"),
    "PP-StructureV3": (AS_IT_LIES, "Layout _rec SLA Formula"),
    "layout_parsing": (AS_IT_LIES, "layout _rec SLA seal"),
    "table_recognition": (AS_IT_LIES, "Layout _rec SLA"),
    "table_recognition_v2": (AS_IT_LIES, "Layout _rec SLA cell"),
    "formula_recognition": (AS_IT_LIES, "Layout Formula"),
    "seal_recognition": (AS_IT_LIES, "Layout seal"),
    "object_detection": ({}, "PicoDet"),
    "small_object_detection": ({}, "SOD"),
    "rotated_object_detection": ({}, "YOLOE-R"),
}


def page(seed=0):
    """Lines of text on uneven paper, so that no two places look the same."""
    rng = np.random.default_rng(seed)
    paper = cv2.resize(rng.uniform(150, 240, (6, 8, 3)), (256, 192), interpolation=cv2.INTER_CUBIC)
    image = (paper + rng.normal(0, 4, paper.shape)).clip(0, 255).astype("uint8")
    for row in range(3):
        words = "".join(rng.choice([*"Oarlock 0123"], 9))
        cv2.putText(image, words, (int(rng.integers(5, 50)), 45 + 60 * row), 0, 1.1, (0, 0, 0), 3)
    return image
