//go:build !purego

#include "textflag.h"

// SQUARE adds to sum the squared differences between a quad and the coordinate in Y14.
#define SQUARE(quad, sum) \
	VSUBPD quad, Y14, Y13; \
	VMULPD Y13, Y13, Y13;  \
	VADDPD Y13, sum, sum

// MARK sets the next four bits of AX, from bit CX on, to whether the sums are within the reach in Y15.
#define MARK(sum) \
	VCMPPD    $2, Y15, sum, sum; \
	VMOVMSKPD sum, DX;           \
	SHLQ      CX, DX;            \
	ORQ       DX, AX;            \
	ADDQ      $4, CX

// func scanAVX2(packed []Quad, point []float64, reach float64) uint64
TEXT ·scanAVX2(SB), NOSPLIT, $0-64
	MOVQ         packed_base+0(FP), SI
	MOVQ         packed_len+8(FP), DI
	MOVQ         point_base+24(FP), R8
	MOVQ         point_len+32(FP), R9
	VBROADCASTSD reach+48(FP), Y15
	SHLQ         $5, DI                // bytes left
	MOVQ         R9, R10
	SHLQ         $5, R10               // bytes of four points
	LEAQ         (R10)(R10*2), R11     // of twelve
	XORL         AX, AX
	XORL         CX, CX

sixteen:
	CMPQ   DI, R11
	JLE    four
	VXORPD Y0, Y0, Y0
	VXORPD Y1, Y1, Y1
	VXORPD Y2, Y2, Y2
	VXORPD Y3, Y3, Y3
	XORL   BX, BX

sixteenDimension:
	VBROADCASTSD (R8)(BX*8), Y14
	SQUARE((SI), Y0)
	SQUARE((SI)(R10*1), Y1)
	SQUARE((SI)(R10*2), Y2)
	SQUARE((SI)(R11*1), Y3)
	ADDQ         $32, SI
	INCQ         BX
	CMPQ         BX, R9
	JLT          sixteenDimension
	MARK(Y0)
	MARK(Y1)
	MARK(Y2)
	MARK(Y3)
	ADDQ         R11, SI
	SUBQ         R11, DI
	SUBQ         R10, DI
	JMP          sixteen

four:
	CMPQ   DI, R10
	JLT    done
	VXORPD Y0, Y0, Y0
	XORL   BX, BX

fourDimension:
	VBROADCASTSD (R8)(BX*8), Y14
	SQUARE((SI), Y0)
	ADDQ         $32, SI
	INCQ         BX
	CMPQ         BX, R9
	JLT          fourDimension
	MARK(Y0)
	SUBQ         R10, DI
	JMP          four

done:
	VZEROUPPER
	MOVQ AX, ret+56(FP)
	RET
