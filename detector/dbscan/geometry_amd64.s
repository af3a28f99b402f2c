//go:build !purego

#include "textflag.h"

// func gapAVX2(point []float64, low, high *float64) float64
TEXT ·gapAVX2(SB), NOSPLIT, $0-48
	MOVQ   point_base+0(FP), SI
	MOVQ   point_len+8(FP), CX
	MOVQ   low+24(FP), R8
	MOVQ   high+32(FP), R9
	VXORPD Y0, Y0, Y0
	XORL   BX, BX

dimensions:
	VMOVUPD (SI)(BX*8), Y1
	VMAXPD  (R8)(BX*8), Y1, Y2
	VMINPD  (R9)(BX*8), Y2, Y2 // the box's nearest point
	VSUBPD  Y2, Y1, Y1
	VMULPD  Y1, Y1, Y1
	VADDPD  Y1, Y0, Y0
	ADDQ    $4, BX
	CMPQ    BX, CX
	JLT     dimensions

	VEXTRACTF128 $1, Y0, X1
	VADDPD       X1, X0, X0
	VUNPCKHPD    X0, X0, X1
	VADDSD       X1, X0, X0
	VZEROUPPER
	MOVSD        X0, ret+40(FP)
	RET
